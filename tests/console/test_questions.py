"""Review and the lists, for a model with further questions."""

import pytest
from playwright.sync_api import expect

from tests.console.conftest import check_page, notice, press
from tests.console.test_review import finish, shown_id
from tests.texts import topic_texts
from tests.web.calls import send


@pytest.fixture
def console(start_console):
    console = start_console(
        model__categories="[billing, delivery]",
        model__questions__mood__categories="[cross, glad]",
        model__questions__urgency__closed="true",
    )
    lesson = {"id": "e", "text": "no refund yet", "label": "billing", "mood": "cross"}
    send(console.server.api, [lesson | {"urgency": "high"}])
    send(console.server.api, [{"id": n, "text": topic_texts(f"t{n}", 1)[0]} for n in range(8)])
    return console


def answers(console, id):
    models = console.stored().by_question.values()
    return [example.labels[0] if (example := each.examples.get(id)) else None for each in models]


def test_review_shows_a_message_once_with_all_its_questions(console):
    page = console.open("/review")
    check_page(page)

    def answer(*keys):
        for key in keys[:-1]:
            page.keyboard.press(key)
        return finish(page, keys[-1])

    assert answers(console, answer("2", "1", "2")) == ["delivery", "glad", "high"]
    notice(page).to_contain_text("delivery · glad · high")
    assert answers(console, answer("0", "0", "1")) == ["billing", None, None]
    assert answers(console, answer("2", "Backspace", "1", "Enter")) == [None, "cross", None]
    page.keyboard.press("1")
    page.get_by_placeholder("Another category").fill("low")
    page.keyboard.press("Escape")
    last = answer("1")
    assert answers(console, last) == ["billing", "cross", "low"]
    expect(page.locator("#labelled")).to_have_text("4")

    finish(page, "u")
    assert (shown_id(page), answers(console, last)) == (last, [None, None, None])
    console.restart()
    for _ in range(4):
        assert answers(console, answer("1", "1", "1")) == ["billing", "cross", "high"]
    for key in "111":
        page.keyboard.press(key)
    expect(page.locator(".empty h2")).to_have_text("Nothing waits for review")


def test_a_typed_answer_and_a_chosen_one_are_saved_as_the_page_shows_them(start_console):
    console = start_console(
        model__questions__urgency__closed="true", model__questions__parts__multi_label="true"
    )
    send(console.server.api, [{"id": "e", "text": "no refund", "urgency": "high", "parts": "lid"}])
    send(console.server.api, [{"id": n, "text": topic_texts(f"t{n}", 1)[0]} for n in range(8)])
    page = console.open("/review")
    while shown_id(page) == "e":
        finish(page, "s")
    page.get_by_label("urgency: Another").fill("lo")
    page.get_by_role("radio", name="high").check()
    page.get_by_role("checkbox", name="lid").check()
    page.get_by_label("parts: Another").fill(" box / base")
    press(page, "Save")
    notice(page).to_contain_text("“box/base + lid · high”")


def test_the_lists_change_only_the_question_that_they_show(console):
    page = console.open("/examples")
    page.get_by_role("link", name="urgency").click()
    check_page(page)
    page.get_by_role("link", name="high").first.click()
    expect(page.locator(".heading")).to_contain_text("urgency · 1 example")
    page.locator("[name=target]").first.fill("at once")
    page.keyboard.press("Enter")
    notice(page).to_contain_text("Renamed")
    assert "question=urgency" in page.url
    assert answers(console, "e") == ["billing", "cross", "at once"]
    press(page, "Undo")
    expect(page.locator("h1")).not_to_contain_text("at once")
    assert answers(console, "e") == ["billing", "cross", "high"]
    page.goto("/example?id=e&question=mood")
    expect(page.locator(".heading")).to_contain_text("mood")
    press(page, "Forget")
    expect(page.locator("main")).to_contain_text("labels for all questions")


def test_overview_and_the_status_give_each_questions_own_accuracy(console):
    api = console.server.api
    send(api, [{"text": text} for text in topic_texts("refund", 200)])
    page = console.open("/review?only_random=1")
    for _ in range(10):
        page.keyboard.type("01")  # It answers only the urgency.
        finish(page, "Enter")
    page.goto("/")
    expect(page.locator(".tiles")).not_to_contain_text("random picks")
    page.get_by_role("link", name="urgency").click()
    expect(page.locator(".tiles")).to_contain_text("from 10 random picks")
    check_page(page)
    picks = [api.get(f"/v1/status?question={x}").json()["accuracy"] for x in ("", "urgency")]
    assert [each["checked"] for each in picks] == [0, 10]
    expect(page.locator(".tiles")).to_contain_text(f"Accuracy{picks[1]['share']:.0%}")
    assert api.get("/v1/status?question=none").is_client_error


def test_the_digits_also_go_through_a_question_that_has_an_answer(start_console):
    console = start_console(
        model__categories="[billing, delivery]", model__questions__mood__categories="[cross, glad]"
    )
    send(
        console.server.api, [{"id": n, "text": topic_texts(n, 1)[0], "mood": "glad"} for n in "abc"]
    )
    page = console.open("/review")
    expect(page.locator(".question")).to_contain_text("Labelled “glad”")
    page.keyboard.press("1")
    assert answers(console, finish(page, "2")) == ["delivery", "cross"]
    page.keyboard.press("0")
    assert answers(console, finish(page, "1")) == ["billing", "glad"]


def test_an_answer_that_came_after_the_page_is_shown_before_it_can_be_overwritten(console):
    page = console.open("/review")
    send(console.server.api, [{"id": (id := shown_id(page)), "mood": "glad"}])
    page.keyboard.type("111")
    notice(page).to_have_text("Someone else has dealt with that message since.")
    assert answers(console, id) == [None, "glad", None]
    expect(page.locator(".question").first).to_contain_text("Labelled “glad”")
    page.keyboard.type("11")
    assert answers(console, finish(page, "1")) == ["billing", "cross", "high"]


def test_a_machines_answer_to_a_further_question_is_shown(console):
    page = console.open("/review")
    send(console.server.api, [{"id": shown_id(page), "mood": "glad", "label_source": "machine"}])
    page.reload()
    expect(page.locator(".question").first).to_contain_text("A machine said “glad”")
