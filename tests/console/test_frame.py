"""What all pages share: login, language, colours, width and failures."""

import re
import threading

import pytest
from playwright.sync_api import expect

from knnstream_daemon.web.services import jobs
from tests.console.conftest import chatter, check_page, notice, press, settled
from tests.servers.process import wait_until
from tests.web.calls import send


def test_logging_in_and_out(console):
    page = console.open("/examples?q=退款", logged_in=False)
    page.get_by_label("Token").press_sequentially("wrong\n")
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    check_page(page)
    page.get_by_label("Token").fill(console.server.token)
    press(page, "Log in")
    expect(page.get_by_role("searchbox")).to_have_value("退款")
    press(page, "Log out")
    expect(page.locator("h1")).to_have_text("Log in")

    link = f"/login?code={console.server.sessions.new_code()}"
    page.goto(link)
    expect(page.locator("h1")).to_have_text("Overview")
    page.context.clear_cookies()
    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("expired")


def test_chinese_on_a_dark_phone(console):
    page = console.open(locale="zh-CN", color_scheme="dark", viewport={"width": 360, "height": 720})
    for name in ("标注", "类别", "样本", "概览"):
        page.get_by_role("navigation", name="页面导航").get_by_role("link", name=name).click()
        expect(page.locator("h1")).to_have_text(name)
        check_page(page)
    assert page.goto("/nowhere").status == 404
    expect(page.locator("[data-problem]")).to_have_text("页面不存在。")


def test_without_the_store_it_tags_and_says_that_it_cannot_teach(start_console, start_redis):
    redis = start_redis()
    page = start_console(redis.url).open("/try")
    redis.kill()
    page.get_by_label("Message").press_sequentially("where is my parcel\n")
    page.get_by_role("combobox").fill("shipping")
    page.keyboard.press("Enter")
    notice(page).to_contain_text("until the store is back")
    page.goto("/")
    expect(page.get_by_role("alert")).to_contain_text("The store cannot be reached.")


def hold_forms(page):
    """The requests wait in the list that this returns, until they are told to `continue_`."""
    held = []
    page.route(
        "**/*", lambda it: held.append(it) if it.request.method == "POST" else it.continue_()
    )
    return held


def test_a_search_that_is_typed_while_the_page_changes_stays_a_search(console):
    page, before = console.open("/review"), len(console.stored().examples)
    held = hold_forms(page)
    for key in "1/b":
        page.keyboard.down(key)
    wait_until(lambda: page.wait_for_timeout(20) or held, "the label")
    held[0].continue_()
    notice(page).to_contain_text("Labelled")
    for key in "ug":
        page.keyboard.down(key)
    expect(page.get_by_role("combobox")).to_have_value("bug")
    assert (len(held), len(console.stored().examples)) == (1, before + 1)


@pytest.mark.parametrize("key", ["1", "2", "s", "u"])
def test_a_key_counts_for_nothing_before_the_new_page_can_have_been_read(console, key):
    page, sent = console.open("/review"), []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    page.evaluate(
        """key => new MutationObserver(() => setTimeout(() => {
            const press = new KeyboardEvent("keydown", { key, bubbles: true });
            document.activeElement.dispatchEvent(press);
        }, 100)).observe(document.querySelector("#notices"), { childList: true })""",
        key,
    )
    page.keyboard.press("1")
    notice(page).to_contain_text("Labelled")
    settled(page)
    assert len(sent) == 1


def test_a_server_that_hangs_is_reported(console):
    page = console.open("/try")
    page.clock.install()
    hold_forms(page)
    page.get_by_label("Message").press_sequentially("hello\n")
    page.clock.fast_forward(6000)
    notice(page).to_have_text("The server has not answered yet.")


def test_figures_are_marked_while_they_are_measured_and_update_themselves(console, monkeypatch):
    may_end, surveying = threading.Event(), jobs.surveying

    def slowly(model):
        while not may_end.wait(0.001):
            yield 0, 1
        return (yield from surveying(model))

    page = console.open()
    tile = page.locator(".tiles > div").first
    expect(tile).to_contain_text(re.compile(r"\d+% to \d+%"))
    expect(page.locator("[data-measuring]")).to_have_count(0)
    figure = tile.locator(".figure").inner_text()
    monkeypatch.setattr(jobs, "surveying", slowly)
    send(
        console.server.api,
        [each | {"label": f"l{n % 9}"} for n, each in enumerate(chatter("x", 99))],
    )
    for path in ("/categories", "/category?label=售后", "/"):
        page.goto(path)
        expect(page.get_by_text("Being measured").first).to_be_visible()
    may_end.set()
    expect(page.locator("[data-measuring]")).to_have_count(0)
    expect(tile.locator(".figure")).not_to_have_text(figure)

    page.route("**/*", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("These figures are old")


def test_the_number_of_suspects_has_no_cap(start_console):
    console = start_console()
    pairs = [(each, label) for each in chatter("x", 1100) for label in "ab"]
    send(
        console.server.api,
        [each | {"id": each["id"] + label, "label": label} for each, label in pairs],
    )
    expect(console.open().locator("main")).to_contain_text("Check 1,100 suspect labels")


def test_a_key_does_not_act_on_a_row_that_is_off_the_screen(busy_console):
    page = busy_console.open("/suspects", viewport={"width": 360, "height": 300})
    first, before = page.locator("[data-row]").first, busy_console.stored().examples
    expect(first).to_be_focused()  # That scrolls to it, and must not come after the next line.
    page.evaluate("scrollTo({top: document.body.scrollHeight, behavior: 'instant'})")
    expect(first).not_to_be_in_viewport()
    page.keyboard.press("1")
    settled(page)
    assert busy_console.stored().examples == before
