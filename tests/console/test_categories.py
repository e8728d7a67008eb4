from msgspec.structs import replace
from playwright.sync_api import expect

from knnstream_daemon.operations.rising import list_topics
from knnstream_daemon.web.console.pages import overview
from tests.console.conftest import check_page, notice, press
from tests.servers.process import wait_until
from tests.web.calls import send


def test_a_split_leads_to_review_whose_labels_place_the_rest(console):
    page, ids = (
        console.open("/category?label=售后/换货"),
        console.stored().taxonomy.members["售后/换货"],
    )
    page.get_by_label("Split into several").fill("尺码")
    press(page, "Split")
    notice(page).to_contain_text("two or more different names")
    page.get_by_label("Split into several").fill("尺码\n\n颜色\n")
    press(page, "Split")
    expect(page.locator("main")).to_contain_text(f"Its {len(ids)} examples")
    check_page(page)
    press(page, "Split")
    expect(page.locator("h1")).to_have_text("Review")
    page.goto("/category?label=售后/换货")
    check_page(page)
    page.get_by_role("link", name="Label some examples").click()
    halves = ["尺码", "颜色"]
    while halves:
        is_its_example = page.locator("[name=id]").input_value() in ids
        press(page, halves.pop() if is_its_example else "Skip")
    wait_until(lambda: "售后/换货" not in console.stored().taxonomy.members, "the placings")
    members = console.stored().taxonomy.members
    assert members["尺码"].keys() | members["颜色"].keys() == ids.keys()
    page.goto("/history")
    expect(page.locator("main")).to_contain_text("Split “售后/换货” into “尺码, 颜色”")


def test_rename_merge_and_delete(console):
    page, members = console.open("/categories"), console.stored().taxonomy.members
    check_page(page)
    page.keyboard.type("/换货\n")
    page.get_by_role("link", name="售后/换货").click()
    check_page(page)

    page.get_by_label("Rename").fill("售后/退款")
    press(page, "Rename")
    notice(page).to_have_text("“售后/退款” exists already. Merge into it instead.")
    page.get_by_label("Rename").fill("售后 / 调换")
    press(page, "Rename")
    expect(page.locator("h1")).to_have_text("售后/调换")

    page.get_by_role("combobox").fill("退款")
    page.get_by_role("option", name="售后/退款").click()
    press(page, "Merge")
    expect(page.locator("main")).to_contain_text(f"moves {len(members['售后/换货'])} examples")
    check_page(page)
    assert "售后/调换" in console.stored().taxonomy.members
    press(page, "Merge")
    expect(page.locator("h1")).to_have_text("售后/退款")
    merged = console.stored().taxonomy.members["售后/退款"]
    assert merged.keys() == members["售后/退款"].keys() | members["售后/换货"].keys()

    page.goto("/category?label=售后")
    press(page, "Delete this category")
    count = len(merged) + len(members["售后/维修"])
    expect(page.locator("main")).to_contain_text(f"2 categories with {count} examples")
    press(page, "Delete")
    notice(page).to_have_text("Deleted.")
    assert not console.stored().taxonomy.labels_within("售后", "/")


def test_naming_a_discovered_category_teaches_only_the_ticked(console):
    page = console.open()
    check_page(page)
    page.get_by_role("link", name="Look through").click()
    check_page(page)
    ids = [box.get_attribute("value") for box in page.locator("[name=member]").all()]
    page.keyboard.type("jjx/活动/抽奖\n\n")
    expect(page.locator("h1")).to_have_text("活动/抽奖")
    assert set(console.stored().taxonomy.members["活动/抽奖"]) == set(ids) - {ids[1]}


def test_the_overview_follows_the_naming_of_a_category_without_a_reload(console):
    page, model = console.open(), console.stored()
    figures = page.locator(".figure")
    examples, waiting = (int(figures.nth(place).inner_text()) for place in (1, 3))
    [label] = [each.label for each in model.categories() if each.kind == "discovered"]
    console.server.api.post("/v1/categories/rename", json={"source": label, "target": "抽奖"})
    count = len(model.members(label))
    expect(figures.nth(1)).to_have_text(str(examples + count))
    expect(figures.nth(3)).to_have_text(str(waiting - count))
    expect(page.get_by_role("link", name="Look through")).to_have_count(0)


def test_rejecting_a_discovered_category(console):
    before = console.stored().counts()
    page = console.open("/categories")
    page.get_by_role("link", name="Look through").first.click()
    press(page, "Reject")
    expect(page.locator("main")).to_contain_text("This cannot be undone.")
    press(page, "Reject")
    notice(page).to_have_text("Deleted.")
    after = console.stored().counts()
    assert (after.discovered, after.examples) == (before.discovered - 1, before.examples)


def test_a_confirmation_holds_only_for_what_it_said(console):
    page, api = console.open("/category?label=售后/换货"), console.server.api
    press(page, "Delete this category")
    expect(page.locator("h1")).to_contain_text("Delete")
    api.post("/v1/categories/merge", json={"source": "售后/维修", "target": "售后/换货"})
    count = len(console.stored().members("售后/换货"))
    press(page, "Delete")
    expect(page.get_by_role("alert")).to_contain_text("This has changed since you were asked")
    expect(page.locator("main")).to_contain_text(f"with {count} examples")

    page.goto("/category?label=售后")
    page.get_by_role("combobox").fill("退款")
    press(page, "Merge")
    expect(page.locator("main li")).to_have_text(["售后/换货 → 售后/退款/换货"])
    api.post("/v1/categories/merge", json={"source": "物流/延误", "target": "售后/换货"})
    press(page, "Merge")
    expect(page.get_by_role("alert")).to_contain_text("This has changed since you were asked")
    assert len(console.stored().members("售后/换货")) > count


def test_the_largest_topics_come_first_and_all_can_be_reached(busy_console, monkeypatch):
    def many(store, model):
        [topic, *_] = list_topics(store, model)
        return [replace(topic, name=f"topic {n}", rate=n / 50) for n in range(19)]

    monkeypatch.setattr(overview, "list_topics", many)
    page = busy_console.open()
    links = page.get_by_role("link", name="topic ")
    expect(links).to_have_text([f"topic {n}" for n in range(18, 12, -1)])
    page.get_by_text("and 13 more").click()
    expect(links).to_have_count(19)
    links.last.click()
    check_page(page)


def test_a_topic_leaves_alone_a_message_that_was_labelled_while_it_was_read(busy_console):
    page = busy_console.open()
    page.get_by_role("listitem").filter(has=page.get_by_role("img")).get_by_role("link").click()
    expect(page.locator("[name=member]").first).to_be_checked()
    first, *others = [box.get_attribute("value") for box in page.locator("[name=member]").all()]
    send(busy_console.server.api, {"id": first, "label": "travel"})
    page.keyboard.type("/weather\n\n")
    notice(page).to_contain_text(f"Taught {len(others)} examples as “weather”.")
    assert busy_console.stored().examples[first].labels == ("travel",)


def test_a_member_that_was_forgotten_while_it_was_read_stays_out_of_the_store(busy_console):
    page = busy_console.open("/categories")
    page.get_by_role("link", name="Look through").first.click()
    expect(page.locator("[name=member]").first).to_be_checked()
    model = busy_console.stored()
    [label] = [each.label for each in model.categories() if "typhoon" in each.name]
    gone, *others = model.members(label)
    send(busy_console.server.api, {"id": gone.id, "forget": True})
    event = busy_console.stored().rename(label, "weather", "token", only=[gone, *others])
    assert list(event.members) == others
    page.keyboard.type("/weather\n\n")
    notice(page).to_contain_text(f"Taught {len(others)} examples")
    press(page, "Undo")
    notice(page).to_contain_text("Undone")
    assert "weather" not in busy_console.stored().taxonomy.members


def test_a_listed_category_shows_without_examples(start_console):
    page = start_console(model__categories="[billing, shipping/late]").open("/categories")
    page.get_by_role("link", name="late").click()
    expect(page.locator("main")).to_contain_text("No examples yet")


def test_a_discovered_category_goes_with_its_last_message(console):
    model = console.stored()
    found = [each.label for each in model.categories() if each.kind == "discovered"]
    send(console.server.api, [{"id": each.id, "forget": True} for each in model.members(found[0])])
    page = console.open("/categories")
    expect(page.get_by_role("link", name="Look through")).to_have_count(len(found) - 1)
