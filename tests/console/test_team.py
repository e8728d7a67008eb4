"""The pages of a team: people, the history and its undo. See also test_actions.py."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from tests.console.conftest import check_page, notice, press, settled
from tests.console.test_actions import on_a_slow_link, twice_quickly
from tests.servers.web import TOKEN, client
from tests.web.calls import send

PHONE = {"locale": "zh-CN", "viewport": {"width": 360, "height": 720}}


def log_in(console, token, path="/"):
    page = console.open(path, logged_in=False)
    page.get_by_label("Token").fill(token)
    press(page, "Log in")
    return page


def relabel(page, id, label):
    page.goto(f"/example?id={id}")
    page.locator(".chosen input").first.uncheck()
    page.get_by_role("combobox").fill(label)
    press(page, "Save")
    notice(page).to_contain_text(label)


def undo(page):
    page.locator("#notices").get_by_role("button", name="Undo").click()
    settled(page)


def test_a_new_token_is_on_the_screen_of_a_phone(console):
    for number in range(12):
        console.server.sessions.people.add(f"labeller {number}", "labeller")
    page = console.open("/people", viewport={"width": 360, "height": 640})
    page.get_by_label("Name").fill("trainee")
    press(page, "Add")
    expect(page.locator(".token")).to_be_in_viewport(ratio=0.9)


def test_someone_is_added_once_labels_under_their_name_and_is_removed(console):
    admin = console.open("/people")
    for name, way in [("<b>second", on_a_slow_link), ("trainee", twice_quickly)]:
        admin = console.open_tab(admin.context, "/people")
        admin.get_by_label("Name").fill(name)
        way(console, admin, admin.get_by_role("button", name="Add"), None)
        expect(admin.get_by_role("heading", name=f"The token of {name}")).to_be_visible()
    check_page(admin)
    page, id = (
        log_in(console, admin.locator(".token").inner_text()),
        min(console.stored().examples),
    )
    console.restart()
    relabel(page, id, "售后/维修")
    expect(page.get_by_role("listitem").filter(has_text="in the console")).to_contain_text(
        "trainee"
    )
    assert page.goto("/people").status == 403
    expect(page.locator("[data-problem]")).to_have_text("Only an admin can do that.")

    tabs, people = (
        [admin, console.open_tab(admin.context, "/people")],
        console.server.sessions.people,
    )
    for tab in tabs:
        tab.get_by_role("listitem").filter(has_text="trainee").get_by_role("button").click()
        expect(tab.locator("h1")).to_have_text("Remove trainee?")
    for tab, words in zip(tabs, ["Removed trainee.", "nobody called trainee"], strict=True):
        press(tab, "Remove")
        notice(tab).to_contain_text(words)
    assert [each.name for each in people.users()] == ["<b>second"]
    page.goto("/")
    expect(page.locator("h1")).to_have_text("Log in")
    assert console.stored().examples[id].origin.by == "trainee"


def test_a_notice_undoes_its_own_change_or_says_why_not(console):
    before = {id: each.labels for id, each in console.stored().examples.items()}
    first, second = [id for id, labels in before.items() if labels[0].startswith("物流")][:2]
    page = console.open("/try")
    other = console.open_tab(page.context, "/try")
    relabel(page, first, "售后/维修")
    relabel(other, second, "售后/换货")
    console.restart()
    undo(page)
    notice(page).to_have_text("Undone for 1 example.")
    send(console.server.api, {"id": second, "label": "later", "labelled_by": "lead"})
    undo(other)
    notice(other).to_contain_text("Someone else has dealt with")
    stored = {id: each.labels for id, each in console.stored().examples.items()}
    assert stored == before | {second: ("later",)}


def test_the_pages_fit_a_phone_in_chinese_and_the_header_any_width(console):
    console.server.sessions.people.add("a rather long name " * 5, "labeller")
    send(console.server.api, {"text": "怎么改地址", "label": "地址", "labelled_by": "x" * 200})
    page = console.open("/people", **PHONE)
    check_page(page)
    page.goto(f"/history?by={'x' * 200}")
    check_page(page)
    press(page, "全部撤销")
    expect(page.locator("h1")).to_contain_text("的改动？")
    check_page(page)
    admin = log_in(console, console.server.sessions.people.add("a long name " * 5, "admin"))
    for width in (360, 770, 1000, 1160):
        admin.set_viewport_size({"width": width, "height": 720})
        for last in (admin.get_by_role("button", name="Log out"), admin.locator(".top nav a").last):
            expect(last).to_be_in_viewport(ratio=1)


@contextmanager
def under_a_path(server, prefix):
    """A proxy that takes the prefix off each path, and tells the server nothing of it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(prefix):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            with client(server.url) as upstream:
                path, headers = self.path[len(prefix) - 1 :], dict(self.headers)
                answer = upstream.request(self.command, path, content=body, headers=headers)
            self.send_response_only(answer.status_code)
            for name, value in answer.headers.multi_items():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(answer.content)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}{prefix}"
        proxy.shutdown()


def test_it_works_under_a_path_of_a_proxy(console):
    with under_a_path(console.server, "/team/labels/") as root:
        page, asked = log_in(console, TOKEN, f"{root}category?label=售后/换货"), []
        page.on("request", lambda request: asked.append(request.url))
        press(page, "Delete this category")
        page.get_by_role("link", name="Cancel").click()
        page.get_by_label("Rename").fill("调换")
        press(page, "Rename")
        undo(page)
        notice(page).to_contain_text("Undone")
        page.get_by_role("link", name="Review").click()
        press(page, "Skip")
        notice(page).to_contain_text("Skipped")
        [session] = [each for each in page.context.cookies() if each["name"].startswith("knn")]
        assert session["path"] == "/team/labels"
        settled(page)
        press(page, "Log out")
        expect(page.locator("h1")).to_have_text("Log in")
        assert [url for url in asked if not url.startswith(root)] == []
