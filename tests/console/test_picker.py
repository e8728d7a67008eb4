"""The label search, which every page shares."""

import pytest
from playwright.sync_api import expect

from tests.console.conftest import chatter, notice, press, settled
from tests.web.calls import send

LABELS = ["exchange_rate", "payment", "吊扇灯", "家电/吊扇", "女装t恤", "手机", "软件", "售后/退款"]


@pytest.fixture
def console(start_console):
    console = start_console()
    send(console.server.api, [{"id": each, "text": f"on {each}", "label": each} for each in LABELS])
    return console


def trying(console, typed):
    page = console.open("/try")
    page.get_by_label("Message").press_sequentially("a text\n")
    page.get_by_role("combobox").fill(typed)
    return page


def test_the_exact_name_comes_first_however_it_is_written(console):
    page = trying(console, "")
    for typed, offered in {
        "吊扇": ["家电/吊扇", "吊扇灯", "New category “吊扇”"],
        "女装T恤": ["女装t恤"],
        "手機": ["手机"],
        "軟體": ["软件"],
        "售后／退款": ["售后/退款"],
        "售後 ／ 换货": ["New category “售后/换货”"],
        "Exchange Rate": ["exchange_rate"],
    }.items():
        page.get_by_role("combobox").fill(typed)
        expect(page.get_by_role("option")).to_have_text(offered)


def test_a_button_gives_the_marked_label_and_makes_no_category(console):
    page = trying(console, "exchnage")
    press(page, "Teach")
    notice(page).to_have_text("Choose a category from the list.")
    page.get_by_role("combobox").fill("exch")
    press(page, "Teach")
    notice(page).to_contain_text("“exchange_rate”")
    assert set(console.stored().taxonomy.members) == set(LABELS)

    page.get_by_role("combobox").fill("exch")
    page.get_by_role("option", name="New category").click()
    notice(page).to_contain_text("“exch”")


def test_a_merged_name_says_where_it_leads(console):
    console.server.api.post("/v1/categories/merge", json={"source": "手机", "target": "软件"})
    page = trying(console, "手机/壳")
    expect(page.get_by_role("option")).to_have_text(["New category “软件/壳”"])
    page.get_by_role("combobox").fill("手机")
    expect(page.get_by_role("option")).to_have_text(["手机 → 软件"])
    # Someone merges that one too, while the list is open.
    console.server.api.post("/v1/categories/merge", json={"source": "软件", "target": "payment"})
    page.keyboard.press("Enter")
    notice(page).to_contain_text("“payment”")


def test_naming_offers_the_new_name_first_and_covers_no_button(busy_console):
    page, before = busy_console.open("/categories"), busy_console.stored().examples
    page.get_by_role("link", name="Look through").first.click()
    teach = page.get_by_role("button", name="Teach the ticked")
    place = teach.bounding_box()
    page.get_by_role("combobox").fill("退")
    expect(page.get_by_role("option")).to_have_text(["New category “退”", "售后/退款"])
    assert teach.bounding_box() == place
    teach.dblclick()
    notice(page).to_have_text("Choose a category from the list.")
    page.get_by_role("option").last.dblclick()
    settled(page)
    assert busy_console.stored().examples == before


def test_on_a_phone_the_next_message_and_the_first_match_are_seen(start_console):
    console = start_console()
    send(console.server.api, [e | {"label": f"label {n}"} for n, e in enumerate(chatter("a", 700))])
    texts = [each["text"] for each in chatter("a", 60)]
    send(console.server.api, [{"text": " ".join(texts[n::6])} for n in range(6)])
    page = console.open("/review", viewport={"width": 360, "height": 500})
    for _ in range(2):
        page.get_by_role("combobox").fill("label 1")
        first = page.get_by_role("option").first
        assert first.evaluate(
            """option => {
                const { x, y, width, height } = option.getBoundingClientRect();
                return document.elementFromPoint(x + width / 2, y + height / 2) === option;
            }"""
        )
        page.get_by_role("option").nth(3).click()
        settled(page)
        expect(page.locator(".message")).to_be_in_viewport(ratio=1)


def test_each_of_a_few_categories_keeps_its_key(console):
    send(console.server.api, [{"text": f"about {each}, please"} for each in LABELS[:3]])
    page = console.open("/review")
    for _ in range(3):
        expect(page.locator(".choices bdi")).to_have_text(sorted(LABELS))
        page.keyboard.press("s")


def test_the_label_that_was_given_last_has_a_key_also_after_a_restart(busy_console):
    page = busy_console.open("/review")
    page.keyboard.type("/weather\n")
    notice(page).to_contain_text("“weather”")
    busy_console.restart()
    page.keyboard.press("s")
    notice(page).to_have_text("Skipped.")
    expect(page.locator(".choices")).to_contain_text("weather")
