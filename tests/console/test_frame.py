"""What all pages share: login, language, colours, width and failures."""

from playwright.sync_api import expect

from tests.console.conftest import check_page, notice, press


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
