import shutil

from playwright.sync_api import expect

from knnstream.events import Document
from knnstream_daemon.operations import review_queue
from tests.console.conftest import check_page, notice, press, settled, upload
from tests.daemon.conftest import compiled_kernels, deployment  # noqa: F401
from tests.daemon.deployment import LESSONS
from tests.servers import wait_until
from tests.texts import topic_texts
from tests.web.calls import send


def shown_id(page):
    return page.locator(".labelling [name=id]").input_value()


def offered(page):
    return page.locator(".choices bdi").all_inner_texts()


def finish(page, key):
    """Press a key or type a search, for another message. Return the id that was shown."""
    id = shown_id(page)
    (page.keyboard.type if key.startswith("/") else page.keyboard.press)(key)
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


def reviewed(console):
    """The stored labels that were given in Review, by id."""
    examples = console.stored().examples.values()
    return {each.id: each.labels for each in examples if each.origin.via == "review"}


def give_first(page):
    """Return what should be stored for it."""
    label = offered(page)[0]
    return {finish(page, "1"): (label,)}


def hold_back(page, pattern):
    """The requests that match wait in the list that this returns."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def test_each_action_done_twice_quickly_counts_once(console):
    page = console.open("/review")
    first, label = shown_id(page), offered(page)[0]
    page.locator(".choices button").first.dblclick(delay=60)
    settled(page)
    assert reviewed(console) == {first: (label,)}
    second = shown_id(page)
    page.get_by_role("button", name="Skip").dblclick(delay=60)
    settled(page)
    expect(page.get_by_role("button", name="Go back to 1 skipped message")).to_be_visible()
    page.get_by_role("button", name="Undo").dblclick(delay=60)
    settled(page)
    assert (shown_id(page), reviewed(console)) == (second, {first: (label,)})


def test_two_tabs_get_two_messages_and_each_undoes_its_own(console):
    one = console.open("/review")
    two, id = console.open_tab(one.context, "/review"), shown_id(one)
    one.reload()
    assert shown_id(one) == id != shown_id(two)
    ones, twos = give_first(one), give_first(two)
    assert reviewed(console) == ones | twos
    finish(one, "u")
    assert (shown_id(one), reviewed(console)) == (id, twos)

    copy = console.open_tab(one.context, two.url)
    finish(two, "u")
    copy.keyboard.press("u")
    notice(copy).to_have_text("There is nothing to undo.")
    assert reviewed(console) == {}


def test_a_message_that_went_to_someone_else_gives_way_to_the_next(console, monkeypatch):
    page = console.open("/review")
    id = shown_id(page)
    monkeypatch.setattr(review_queue, "LEASE_SECONDS", -1)
    taken = console.server.api.post("/v1/review/take", json={"who": "other", "count": 100}).json()
    monkeypatch.undo()
    assert id in [each["id"] for each in taken]
    finish(page, "1")
    notice(page).to_have_text("This message no longer waits for your label.")
    assert reviewed(console) == {}
    assert give_first(page) == reviewed(console)


def test_on_a_slow_link_and_after_a_lost_reply_only_what_was_read_is_labelled(console):
    page = console.open("/review")
    expected, held = {shown_id(page): (offered(page)[0],)}, hold_back(page, "**/review/label")
    page.keyboard.press("1")
    for key in "2us":
        page.keyboard.down(key)
    wait_until(lambda: page.wait_for_timeout(10) or held, "the request")
    held[0].fetch(max_redirects=0)
    held[0].abort()
    page.unroute("**/review/label")
    expect(page.locator("#notices .problem")).to_be_visible()
    assert (len(held), reviewed(console)) == (1, expected)
    finish(page, "1")
    notice(page).to_contain_text("Labelled")
    assert reviewed(console) == expected


def test_traffic_changes_nothing_on_the_screen(console):
    page, expected = console.open("/review"), {}
    for batch in range(3):
        text = page.locator(".message").inner_text().strip()
        rows = [{"text": each} for each in topic_texts("flood", 200, seed=batch)]
        send(console.server.api, [*rows, {"id": shown_id(page), "text": f"other words {batch}"}])
        given = give_first(page)
        assert console.stored().examples[next(iter(given))].text == text
        expected |= given
    assert reviewed(console) == expected


def test_an_upload_its_hand_outs_and_undo_outlast_a_restart(start_console, sample_state, tmp_path):
    console = start_console(shutil.copy(sample_state[0], tmp_path))
    page = console.open("/review")
    upload(
        page, "a.txt", "退款到账了吗\n快递到哪了呢\n收不到验证码呀\n发票能重开吗\n发票能重开吗！"
    )
    press(page, "Add to the queue")
    expect(page.locator("h1")).to_have_text("Added 4 messages to the queue")
    expect(page.locator("main")).to_contain_text("the same text waits already: 1 message")
    check_page(page)
    page.get_by_role("link", name="Start reviewing").click()
    expected = give_first(page)
    console.restart()
    expected |= give_first(page)
    assert reviewed(console) == expected
    finish(page, "u")
    finish(page, "u")
    assert (shown_id(page), reviewed(console)) == (next(iter(expected)), {})
    expect(page.locator(".facts")).to_contain_text("Waiting for review4")


def test_skipped_messages_can_be_gone_back_to(start_console):
    console = start_console(to_review=[Document("1", "where is my parcel")])
    page = console.open("/review")
    page.keyboard.press("s")
    expect(page.locator(".empty h2")).to_have_text("You have skipped all that is left")
    check_page(page)
    settled(page)
    press(page, "Go back to 1 skipped message")
    expect(page.locator(".message")).to_have_text("where is my parcel")


def test_only_random_picks_count_down_to_a_dated_figure(start_console):
    texts = topic_texts("refund", 200)
    console = start_console(to_review=[Document(str(n), text) for n, text in enumerate(texts)])
    page = console.open("/review")
    page.get_by_role("link", name="Label only random picks").click()
    page.keyboard.type("/refund\n")
    for left in range(9, 0, -1):
        expect(page.locator("main")).to_contain_text(f"after {left} more random pick")
        finish(page, "1")
    examples = console.stored().examples.values()
    assert [each.origin.drawn for each in examples] == ["random"] * 10
    figure = console.server.api.get("/v1/status").json()["accuracy"]
    page.goto("/")
    expect(page.locator(".tiles")).to_contain_text(f"from 10 random picks{figure['since']}")
    expect(page.locator("section", has_text="by week")).to_contain_text(figure["weeks"][0]["until"])
    check_page(page)


def test_on_redis_with_two_servers_and_a_daemon(deployment, start_console, monkeypatch):  # noqa: F811
    monkeypatch.setattr("knnstream_daemon.web.services.topics.FILL_RECORDS", 6)
    deployment.start()
    early = {f"e{n}": text for n, text in enumerate(topic_texts("early", 6))}
    late = [{"id": f"l{n}", "text": text} for n, text in enumerate(topic_texts("late", 20))]
    deployment.process([*LESSONS, *({"id": id, "text": text} for id, text in early.items())])
    console = start_console(deployment.state_url, **deployment.settings)
    one = console.server
    wait_until(lambda: len(one.services.review), "the input topic to be read")
    page = console.open("/review")
    other, first = console.open("/review"), shown_id(page)
    deployment.process(late)
    # This one reads only later messages, so it must fetch the one on the screen from Kafka.
    two = start_console(deployment.state_url, **deployment.settings).server
    wait_until(lambda: len(two.services.review), "the input topic to be read")

    def balance(route):
        url = route.request.url.replace(one.url, two.url)
        headers = route.request.all_headers() | {"origin": two.url}
        route.fulfill(response=route.fetch(url=url, headers=headers, max_redirects=0))

    page.route("**/review/*", balance)  # Forms go to the second server, pages to the first.
    finish(page, "/first\n")
    assert console.stored().examples[first].text == early[first]
    theirs = finish(other, "/theirs\n")
    second = finish(page, "/second\n")
    finish(page, "u")
    assert (shown_id(page), reviewed(console)) == (
        second,
        {first: ("first",), theirs: ("theirs",)},
    )

    deployment.process([{"id": second, "forget": True}, {"text": early[first]}])
    assert deployment.results()[-1]["label"] == "first"
    finish(page, "/too late\n")
    notice(page).to_have_text("This message no longer waits for your label.")
    assert reviewed(console).keys() == {first, theirs}
