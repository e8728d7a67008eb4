import random

from playwright.sync_api import expect

from tests.console.conftest import check_page, notice, press
from tests.servers.process import wait_until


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


def test_a_rising_topic_becomes_a_category(console):
    page, pick = console.open(), random.Random(1)
    words = [f"{a}{b}{c}" for a in "bdfgklm" for b in ("a", "e", "oo") for c in ("n", "rt", "sk")]
    texts = [" ".join(pick.sample(words, 5)) for _ in range(3000)]
    texts[-200::5] = [f"typhoon warning {text}" for text in texts[-200::5]]
    messages = [{"id": f"m{number}", "text": text} for number, text in enumerate(texts)]
    console.server.api.post("/v1/messages", json=messages).raise_for_status()
    row = page.get_by_role("listitem").filter(has=page.get_by_role("img"), has_text="typhoon")
    wait_until(lambda: page.reload() and row.count(), "the topic")
    row.get_by_role("link").click()
    check_page(page)
    ids = [box.get_attribute("value") for box in page.locator("[name=member]").all()]
    page.locator("[name=member]").first.uncheck()
    page.get_by_role("combobox").fill("weather")
    page.keyboard.press("Enter")
    press(page, "Teach the ticked messages")
    expect(page.locator("h1")).to_have_text("weather")
    assert set(console.stored().taxonomy.members["weather"]) == set(ids[1:])
