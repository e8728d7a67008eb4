from playwright.sync_api import expect

from tests.console.conftest import check_page, notice, press, upload


def shown_id(page):
    return page.locator(".labelling [name=id]").input_value()


def offered(page):
    return page.locator(".choices bdi").all_inner_texts()


def finish(page, key):
    """Press a key that leads to another message. Return the id of the one that was shown."""
    id = shown_id(page)
    page.keyboard.press(key)
    expect(page.locator(".labelling [name=id]")).not_to_have_value(id)
    return id


def test_labelling_by_keyboard(console):
    page, expected = console.open("/review"), {}
    check_page(page)

    label = offered(page)[0]
    page.keyboard.type("/half a wor")
    page.locator("main").focus()
    expected[finish(page, "1")] = {label}
    notice(page).to_contain_text(label)

    while len(offered(page)) < 2:
        finish(page, "s")
    labels = offered(page)[:2]
    page.keyboard.press("Shift+Digit1")
    page.keyboard.press("Shift+Digit2")
    expected[finish(page, "Enter")] = set(labels)

    page.keyboard.type("/退款")
    check_page(page)
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("Gift cards 2")
    expect(page.get_by_role("option")).to_have_text(["New category “Gift cards 2”"])
    expected[finish(page, "Enter")] = {"售后/退款", "Gift cards 2"}

    skipped = finish(page, "s")
    undone = finish(page, "1")
    finish(page, "u")
    assert shown_id(page) == undone
    expect(page.locator("#labelled")).to_have_text("3")

    examples = console.stored().examples
    assert {id: set(examples[id].labels) for id in expected} == expected
    assert skipped not in examples and undone not in examples

    press(page, "Empty the queue")
    expect(page.locator("h1")).to_have_text("Empty the queue?")
    press(page, "Empty the queue")
    expect(page.locator(".empty h2")).to_have_text("Nothing waits for review")


def test_keys_of_an_input_method_and_held_keys_label_nothing(console):
    page, before = console.open("/review"), len(console.stored().examples)
    id = shown_id(page)
    page.dispatch_event("main", "keydown", {"key": "1", "code": "Digit1", "repeat": True})
    page.dispatch_event("main", "keydown", {"key": "1", "code": "Digit1", "isComposing": True})
    page.keyboard.type("/tui")
    page.dispatch_event("#search", "keydown", {"key": "Enter", "isComposing": True})
    page.dispatch_event("#search", "keydown", {"key": "Enter", "keyCode": 229})
    page.keyboard.press("Escape")
    assert finish(page, "s") == id
    assert len(console.stored().examples) == before


def test_a_refused_label_is_explained_and_two_people_get_different_messages(console):
    page = console.open("/review", locale="zh-CN")
    id = shown_id(page)
    assert shown_id(console.open("/review")) != id
    page.keyboard.type("/甲//乙\n")
    notice(page).to_have_text("“甲//乙”中有一级是空的。")
    assert shown_id(page) == id
    expect(page.locator("#search")).to_have_value("甲//乙")


def test_from_an_empty_state_to_the_first_label(start_console):
    console = start_console()
    page = console.open()
    expect(page.locator("h1")).to_have_text("The model has not learned anything yet")
    check_page(page)
    for path in ("/categories", "/examples", "/suspects", "/review"):
        page.goto(path)
        expect(page.locator(".empty .button").first).to_be_visible()
    check_page(page)

    upload(page, "messages.txt", "where is my parcel\n")
    press(page, "Add to the queue")
    page.get_by_role("link", name="Start reviewing").click()
    expect(page.locator(".message")).to_have_text("where is my parcel")
    page.keyboard.type("/shipping\n")
    expect(page.locator(".empty h2")).to_have_text("Nothing waits for review")
    assert [each.labels for each in console.stored().examples.values()] == [("shipping",)]
