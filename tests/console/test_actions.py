"""Each action of the console, done in each way that could make it change too much or too little.

To add one, write a function with `@action`. It gets a window and the stored labels by id, and goes
up to the last press. It returns that button, and the labels that must result: None for no example.
"""

import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from knnstream.messages.parser import id_from_text
from tests.console.conftest import WRONG, notice, on_the_storm, press, settled, upload
from tests.web.calls import send

ACTIONS = {}
NEED_THE_SAME_SERVER = {"import_a_file"}  # An upload is a temporary file.


def action(function):
    ACTIONS[function.__name__] = function
    return function


def button(scope, name):
    return scope.get_by_role("button", name=name)


def values(page, name):
    return page.locator(f"[name={name}]:checked").evaluate_all("all => all.map(box => box.value)")


def within(before, label):
    return [id for id, labels in before.items() if labels == (label,)]


def tick_two_examples(page):
    page.goto("/examples?q=发货")
    for place in (0, 2):
        page.locator("[name=id]").nth(place).check()
    return values(page, "id")


def name_the_ticked(page, row):
    row.filter(has_text="typhoon").get_by_role("link").first.click()
    page.locator("[name=member]").first.uncheck()
    page.get_by_role("combobox").fill("weather")
    return button(page, "Teach the ticked"), dict.fromkeys(values(page, "member"), ("weather",))


@action
def teach_in_try(page, before):
    page.goto("/try")
    page.get_by_label("Message").press_sequentially("tagged\n")
    page.get_by_role("combobox").fill("保价")
    page.get_by_label("Message").fill("edited")
    return button(page, "Teach"), {id_from_text("edited", ""): ("促销/保价",)}


@action
def relabel_the_ticked(page, before):
    ids = tick_two_examples(page)
    page.get_by_label("New label").fill("维")
    return button(page, "Relabel"), dict.fromkeys(ids, ("售后/维修",))


@action
def add_a_label(page, before):
    page.goto("/example?id=wrong-1")
    page.get_by_role("combobox").fill("维")
    return button(page, "Save"), {"wrong-1": (*before["wrong-1"], "售后/维修")}


@action
def undo_from_the_notice(page, before):
    page.goto("/example?id=wrong-1")
    page.get_by_role("combobox").fill("维")
    press(page, "Save")
    return button(page.locator("#notices"), "Undo"), {}


@action
def forget_the_ticked(page, before):
    ids = tick_two_examples(page)
    press(page, "Forget")
    expect(page.locator("h1")).to_have_text("Forget 2 examples?")
    return button(page, "Forget"), dict.fromkeys(ids)


def first_suspect(page):
    page.goto("/suspects")
    row = page.locator("[data-row]").first
    return row, row.locator("[name=id]").input_value()


@action
def take_a_suggestion(page, before):
    row, id = first_suspect(page)
    return button(row, "Take the suggestion"), {id: (row.locator("[name=label]").input_value(),)}


@action
def keep_a_suspect(page, before):
    return button(first_suspect(page)[0], "It is right"), {}


@action
def rename(page, before):
    page.goto("/category?label=售后/换货")
    page.get_by_label("Rename").fill("调换")
    return button(page, "Rename"), dict.fromkeys(within(before, "售后/换货"), ("调换",))


@action
def merge(page, before):
    page.goto("/category?label=售后/换货")
    page.get_by_role("combobox").fill("维")
    press(page, "Merge")
    expect(page.locator("h1")).to_contain_text("into “售后/维修”")
    return button(page, "Merge"), dict.fromkeys(within(before, "售后/换货"), ("售后/维修",))


@action
def split(page, before):
    page.goto("/category?label=售后/换货")
    page.get_by_label("Split into several").fill("换尺码\n换颜色")
    press(page, "Split")
    expect(page.locator("h1")).to_have_text("Split “售后/换货”?")
    return button(page, "Split"), {}  # No example moves before each half has a label.


@action
def delete(page, before):
    page.goto("/category?label=售后/换货")
    press(page, "Delete this category")
    expect(page.locator("h1")).to_contain_text("Delete")
    return button(page, "Delete"), dict.fromkeys(within(before, "售后/换货"))


@action
def name_a_discovered_category(page, before):
    page.goto("/categories")
    return name_the_ticked(page, page.locator("li[data-row]"))


@action
def reject_a_discovered_category(page, before):
    name_a_discovered_category(page, before)
    press(page, "Reject")
    expect(page.locator("h1")).to_contain_text("Reject")
    return button(page, "Reject"), {}


@action
def name_a_rising_topic(page, before):
    page.goto("/")
    return name_the_ticked(page, page.get_by_role("listitem").filter(has=page.get_by_role("img")))


@action
def name_a_group(page, before):
    page.goto("/groups?group=1")
    page.locator("[name=member]").first.uncheck()
    ticked = values(page, "member")
    page.get_by_role("combobox").fill("weather")
    return button(page, "Teach the ticked"), dict.fromkeys(ticked, ("weather",))


@action
def import_a_file(page, before):
    page.goto("/imports")
    upload(page, "more.csv", "id,text,label\n1,a new text,a;b\n")
    page.get_by_text("More options").click()
    page.get_by_label("Between several labels").press_sequentially(";")
    return button(page, "Import"), {"1": ("a", "b")}


@action
def undo_an_import(page, before):
    page.goto("/imports")
    if not button(page, "Undo").count():
        upload(page, "more.csv", f"id,text,label\n1,new,a\nwrong-1,{WRONG['wrong-1']},a\n")
        press(page, "Import")
    press(page, "Undo")
    expect(page.locator("h1")).to_contain_text("Undo the import of")
    return button(page, "Undo the import"), {}


@action
def undo_one_in_the_history(page, before):
    page.goto("/history")
    row = page.locator("[data-row]").filter(has_text=WRONG["wrong-1"])
    button(row, "Undo").click()
    expect(page.locator("h1")).to_have_text("Undo 1 change?")
    return button(page, "Undo"), {"wrong-1": None}


@action
def undo_all_by_one_person(page, before):
    page.goto("/history")
    page.get_by_role("link", name="trainee").first.click()
    press(page, "Undo all of these")
    expect(page.locator("h1")).to_have_text("Undo the changes of trainee?")
    return button(page, "Undo"), dict.fromkeys(WRONG)


@action
def export(page, before):
    page.goto("/examples")
    return button(page, "CSV"), {}


def click_twice(page, control, between):
    """At one place on the screen, whatever is there by the second time."""
    control.hover()
    page.mouse.down()
    page.mouse.up()
    between()
    page.mouse.down()
    page.mouse.up()


def twice_quickly(console, page, control, again):
    # Timed by the page, since a busy machine would make a deliberate second click of it.
    page.evaluate(
        """addEventListener("click", ({ x, y }) => setTimeout(() => {
            document.elementFromPoint(x, y).closest("button, a, input, label")?.click();
        }, 200), { once: true, capture: true })"""
    )
    control.click()
    page.wait_for_timeout(250)


def in_two_tabs(console, page, control, again):
    other = console.open_tab(page.context, "about:blank")
    other_control, _ = again(other)
    settled(other)
    other_control.click()
    finished(other)
    control.click()


def after_a_restart(console, page, control, again):
    console.restart()
    control.click()


def on_a_slow_link(console, page, control, again):
    held, sent = [], []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    page.route(
        "**/*",
        lambda route: held.append(route) if route.request.method == "POST" else route.continue_(),
    )
    click_twice(page, control, between=lambda: page.wait_for_timeout(600))
    for key in "1u":
        page.keyboard.down(key)
    page.wait_for_timeout(50)
    held[0].continue_()
    finished(page)
    assert len(sent) == 1


@contextmanager
def traffic(api):
    """More messages than a topic or a discovered category keeps, and some labelled ones."""
    is_over = threading.Event()

    def stream():
        for number in range(10_000):
            label = {"id": f"traffic-{number}", "text": f"lorem {number}", "label": "traffic"}
            send(api, [label, *on_the_storm(f"later{number}-", 5)])
            if is_over.wait(0.05):
                break

    send(api, on_the_storm("later", 120))
    (thread := threading.Thread(target=stream)).start()
    yield
    is_over.set()
    thread.join()


def while_traffic_arrives(console, page, control, again):
    with traffic(console.server.api):
        control.click()
        finished(page)


def finished(page):
    settled(page)
    expect(page.locator("[data-running]")).to_have_count(0)


def labels_by_id(console):
    stored = console.stored().examples
    return {id: each.labels for id, each in stored.items() if each.labels != ("traffic",)}


@pytest.mark.parametrize(
    "way", [twice_quickly, in_two_tabs, after_a_restart, on_a_slow_link, while_traffic_arrives]
)
@pytest.mark.parametrize("name", ACTIONS)
def test_an_action_changes_what_it_showed_and_nothing_else(busy_console, name, way):
    console, before = busy_console, labels_by_id(busy_console)
    page = console.open("about:blank")
    control, changes = ACTIONS[name](page, before)
    settled(page)
    way(console, page, control, lambda tab: ACTIONS[name](tab, before))
    finished(page)
    if way is after_a_restart and name in NEED_THE_SAME_SERVER:
        notice(page).to_contain_text("Upload it again")
        changes = {}
    elif way is not in_two_tabs:
        expect(page.locator("#notices .problem")).to_have_count(0)
    expected = {id: labels for id, labels in (before | changes).items() if labels}
    assert labels_by_id(console) == expected
