from playwright.sync_api import expect

from tests.console.conftest import check_page, notice, press, upload
from tests.texts import made_up_words, topic_texts
from tests.web.calls import refusal, send

SIZES = {"refund": 40, "login": 30, "invoice": 20}
MESSAGES = [
    {"id": f"{topic}-{number}", "text": text}
    for topic, size in SIZES.items()
    for number, text in enumerate(topic_texts(topic, size))
]


def ticked(page):
    return page.locator("[name=member]:checked").evaluate_all("all => all.map(box => box.value)")


def test_from_an_empty_state_groups_are_named_joined_passed_and_undone(start_console):
    console = start_console()
    page = console.open()
    page.get_by_role("link", name="Name groups").click()
    upload(
        page, "tickets.csv", "id,text\n" + "".join("{id},{text}\n".format(**m) for m in MESSAGES)
    )
    page.locator("main .primary").click()
    page.get_by_role("link", name="Name groups").click()
    page.get_by_label("Number of groups").fill("3")
    press(page, "Group again")
    expect(page.get_by_text("Group 1 of 3")).to_be_visible()
    check_page(page)

    page.locator("[name=member]").first.uncheck()
    first = ticked(page)
    page.keyboard.type("/money")
    page.keyboard.press("Enter")
    notice(page).to_contain_text("Taught 7 examples as “money”")
    expect(page.get_by_text("Now “money”")).to_be_visible()
    page.keyboard.press("s")
    expect(page.get_by_text("Group 3 of 3")).to_be_visible()
    third = ticked(page)
    page.keyboard.press("1")
    expect(page.get_by_text("That was the last group")).to_be_visible()
    assert {id.partition("-")[0] for id in first + third} == {"refund", "invoice"}
    examples = console.stored().examples
    assert {id: e.labels for id, e in examples.items()} == dict.fromkeys(first + third, ("money",))

    page.keyboard.press("u")
    notice(page).to_contain_text("Undone for 8 examples")
    assert [*console.stored().examples] == first
    expect(page.get_by_text("Group 3 of 3")).to_be_visible()
    assert ticked(page) == third
    phone = console.open("/groups", locale="zh-CN", viewport={"width": 360, "height": 720})
    expect(phone.locator("h1")).to_have_text("分组")
    check_page(phone)


def test_only_messages_that_still_wait_are_taught_and_by_the_labellers_name(start_console):
    server = start_console().server
    api, token = server.api, server.sessions.people.add("trainee", "labeller")
    send(api, MESSAGES)
    groups = api.post("/v1/review/groups", json={"count": 3}).json()
    assert {*groups[0]["name"].split()} <= {*made_up_words("refund", 10)} and groups[0]["name"]
    picks = api.post("/v1/review/take", json={"who": "me", "count": 99, "only_random": True}).json()
    every = api.post("/v1/review/groups", json={"count": 500}).json()
    assert len({m["id"] for g in every for m in g["messages"]} | {p["id"] for p in picks}) == 90
    assert len(every) == 90 - len(picks) < 90

    shown = api.post("/v1/review/groups", json={"count": 3}).json()[0]["messages"]
    send(api, [{"id": shown[0]["id"], "forget": True}, shown[1] | {"label": "other"}])
    body = {"who": "me", "messages": shown, "labels": ["money"]}
    headers = {"authorization": f"Bearer {token}"}
    api.post("/v1/review/groups/label", json=body, headers=headers).raise_for_status()
    change = api.get("/v1/history").json()["changes"][0]
    assert (change["by"], change["examples"]) == ("trainee", 6)
    assert refusal(api.post("/v1/review/groups/label", json=body)) == (422, "refused")
    body["messages"] = [{"id": "", "text": "no id"}]
    assert api.post("/v1/review/groups/label", json=body).is_client_error

    after = api.post("/v1/review/groups", json={}).json()[0]
    assert (after["name"], after["label"]) == ("", "money")
    assert not [each for each in after["messages"] if each in shown]
    api.post("/v1/review/clear")
    assert api.post("/v1/review/groups", json={}).json() == []
