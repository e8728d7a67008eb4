"""People, their roles and sessions, and the history of what they did."""

import json
import re
from contextlib import ExitStack
from html import unescape
from urllib.parse import urljoin, urlsplit

import pytest

from tests.daemon.deployment import LESSONS
from tests.servers import wait_until
from tests.servers.web import TOKEN, client, served
from tests.web.calls import refusal, send

# The least role that may use each route. A new route must be added here, and to `web/gate.py`
# unless it is for admins alone.
ROUTES = {
    "anyone": "GET /healthz, GET /readyz, GET /login, POST /login, GET /static",
    "tagger": "POST /v1/tag",
    "labeller": """
        GET /, GET /review, POST /review/label, POST /review/skip, POST /review/undo, GET /try,
        POST /review/unskip, POST /v1/review/unskip, GET /groups, POST /groups, POST /groups/label,
        POST /v1/review/groups, POST /v1/review/groups/label,
        POST /try, POST /try/teach, GET /categories, GET /category, GET /topic, GET /examples,
        GET /example, POST /examples/relabel, GET /suspects, POST /suspects/keep, GET /history,
        POST /undo, GET /job, POST /logout, GET /openapi.json, GET /v1/status, POST /v1/messages,
        GET /v1/examples, GET /v1/examples/show, GET /v1/examples/suspects,
        POST /v1/examples/relabel, POST /v1/examples/keep, GET /v1/categories,
        GET /v1/categories/show, GET /v1/categories/quality, GET /v1/jobs/x, POST /v1/review/take,
        POST /v1/review/label, POST /v1/review/skip, POST /v1/review/undo, GET /v1/history,
        GET /v1/history/people, POST /v1/history/undo""",
    "admin": """
        POST /review/clear, POST /category/move, POST /category/adopt, POST /category/delete,
        POST /topic/adopt, POST /examples/forget, GET /upload, POST /upload, POST /upload/start,
        GET /imports, GET /export, POST /export, GET /people, POST /people, POST /people/remove,
        GET /metrics, POST /v1/examples/forget, POST /v1/categories/rename,
        POST /v1/categories/merge, POST /v1/categories/delete, GET /v1/imports, POST /v1/imports,
        POST /v1/imports/undo, POST /v1/exports, GET /v1/exports/x, POST /v1/review/file,
        POST /v1/review/clear, POST /category/split, POST /v1/categories/split""",
}
RANKS = list(ROUTES)
LEAST = {route.strip(): role for role, routes in ROUTES.items() for route in routes.split(",")}
HTML = {"accept": "text/html"}


@pytest.fixture
def log_in():
    with ExitStack() as clients:

        def log_in(server, token):
            browser = clients.enter_context(client(server.url))
            browser.headers["origin"] = server.url
            browser.post("/login", data={"token": token})
            return browser

        yield log_in


@pytest.fixture
def as_user(server):
    with ExitStack() as clients:
        add = server.sessions.people.add
        yield lambda name, role: clients.enter_context(client(server.url, add(name, role)))


def labels(server):
    return {
        each["id"]: each["labels"] for each in server.api.get("/v1/examples").json()["examples"]
    }


def test_the_table_has_every_route(server):
    served_routes = {
        f"{method} {re.sub(r'(?<=/static)/.*', '', re.sub('{.*}', 'x', route.path))}"
        for route in server.app.routes
        for method in route.methods - {"OPTIONS", "HEAD"}
    }
    assert {each for each in served_routes if "/openapi.json/" not in each} == LEAST.keys()


@pytest.mark.parametrize("role", RANKS[1:])
def test_each_role_reaches_its_routes_and_no_other(server, log_in, role):
    token = server.sessions.people.add("someone", role)
    with client(server.url, token) as program:
        browser = log_in(server, token)
        for route in sorted([*LEAST, "GET /added-later"], key="POST /logout".__eq__):
            least, (method, path) = LEAST.get(route, "admin"), route.split()
            if least == "anyone":
                continue
            is_page = not path.startswith(("/v1", "/metrics", "/openapi"))
            for caller in [program, browser] if is_page and role != "tagger" else [program]:
                status = caller.request(method, path).status_code
                assert (status in (401, 403)) == (RANKS.index(role) < RANKS.index(least)), route
                assert status < 500, route
    assert browser.get("/").status_code == 303  # A tagger cannot log in, and the rest logged out.


def test_a_labellers_pages_offer_nothing_that_is_refused(sample, tmp_path, log_in):
    with served(tmp_path / "empty.db") as empty:
        for server in (sample, empty):
            browser = log_in(server, server.sessions.people.add("trainee", "labeller"))
            waiting, seen = ["/"], set()
            while waiting:
                page = browser.get(waiting.pop(), headers=HTML, follow_redirects=True)
                assert page.status_code == 200, page.url
                # A form may hold a list that anyone can read. Without a button it offers nothing.
                html = re.sub(r"<form(?:(?!<button).)*?</form>", "", page.text, flags=re.S)
                for name, address in re.findall(r'(href|action)="([^"#]+)"', html):
                    parts = urlsplit(urljoin(str(page.url), unescape(address)))
                    route = f"{'GET' if name == 'href' else 'POST'} {parts.path}"
                    assert LEAST.get(route) != "admin", (page.url, route)
                    kind = parts.path, "new-" in parts.query
                    if name == "href" and kind not in seen:
                        seen.add(kind)
                        waiting.append(f"{parts.path}?{parts.query}")
            assert len(seen) > 8


def test_a_label_is_by_the_holder_of_the_token(server, as_user):
    trainee, lead = as_user("trainee", "labeller"), as_user("lead", "admin")
    message = {"text": "发票怎么开", "label": "发票", "labelled_by": "someone else"}
    for id, caller in enumerate([trainee, lead, server.api]):
        caller.post("/v1/messages", json={"id": f"m{id}", **message}).raise_for_status()
    trainee.post("/v1/examples/relabel", json={"id": "m1", "labels": ["其他"]})
    lead.post("/v1/categories/rename", json={"source": "其他", "target": "杂项"})
    lead.post("/v1/imports?name=a.csv&wait=60", content="id,text,label\nm3,怎么改地址,地址\n")
    server.api.post("/v1/messages", json={"id": "m4", "text": "会员怎么续费"})
    trainee.post("/v1/review/take", json={"who": "lead"}).raise_for_status()
    trainee.post("/v1/review/label", json={"who": "lead", "id": "m4", "labels": ["会员"]})
    lead.post("/v1/examples/forget", json={"id": "m0"})
    changes = trainee.get("/v1/history?limit=7").json()["changes"]
    assert [(each["kind"], each["by"], each["via"]) for each in reversed(changes)] == [
        ("label", "lead", "api"),
        ("label", "someone else", "api"),
        ("label", "trainee", "api"),
        ("rename", "lead", "api"),
        ("import", "lead", "api"),
        ("label", "trainee", "review"),
        ("forget", "lead", "api"),
    ]
    counts = {e["by"]: (e["labels"], e["overruled"]) for e in lead.get("/v1/history/people").json()}
    assert (counts["lead"], counts["trainee"]) == ((2, 1), (2, 0))


def test_a_labeller_can_neither_forget_nor_undo_others_work(server, as_user):
    trainee, id, before = as_user("trainee", "labeller"), LESSONS[0]["id"], labels(server)
    forget = trainee.post(
        "/v1/messages", json=[{"id": id, "label": "x"}, {"id": id, "forget": True}]
    )
    assert refusal(forget) == (403, "forbidden")
    theirs = trainee.get("/v1/history").json()["changes"][0]["id"]
    for asked in ({"changes": [theirs]}, {"by": "lead"}, {"since": "1h"}, {"source": "person"}):
        assert refusal(trainee.post("/v1/history/undo", json=asked)) == (403, "forbidden")
    for _ in range(2):  # After the undo, the same label is no retry.
        trainee.post("/v1/messages", json={"id": id, "label": "x"})
        for dry_run in (True, False):
            assert labels(server) == before | {id: ["x"]}
            job = trainee.post("/v1/history/undo", json={"by": "trainee", "dry_run": dry_run})
            assert job.json()["result"]["to_restore"] == 1
        assert labels(server) == before


def test_a_delete_asks_again_after_a_merge_but_only_once_for_labelled_traffic(server, log_in):
    browser, fields, asked = log_in(server, TOKEN), {"source": "doomed"}, 0
    while asked < 5:
        send(server.api, [{"text": f"{asked} {each}", "label": each} for each in ("doomed", "x")])
        if asked == 2:
            server.api.post("/v1/categories/merge", json={"source": "x", "target": "doomed"})
        if (page := browser.post("/category/delete", data=fields)).is_redirect:
            break
        fields, asked = dict(re.findall(r'name="(\w+)" value="(.*?)"', page.text)), asked + 1
        assert ("deleted too" in page.text) == (asked > 1)
    assert asked == 3
    assert ["doomed"] not in labels(server).values()


def test_a_logout_and_a_removal_hold_on_every_server(
    redis_server, unique_name, cli, log_in, monkeypatch
):
    monkeypatch.setenv("KNNSTREAM_STATE__PREFIX", unique_name)
    state, settings = ("--state", redis_server.url), {"state__prefix": unique_name}
    token = cli("users", "add", "trainee", "--role", "labeller", *state).out.removesuffix("\n")
    assert "exists already" in cli("users", "add", " Trainee", "--role", "admin", *state).err
    listed = json.loads(cli("users", "list", "--json", *state).out)
    assert listed == [{"name": "trainee", "role": "labeller"}]

    def status(server, cookies=None, token=None):
        with client(server.url, token, cookies=cookies) as caller:
            return caller.get("/try").status_code

    with served(redis_server.url, **settings) as first:
        own, shared = log_in(first, token), log_in(first, TOKEN)
        cookies = [dict(own.cookies), dict(shared.cookies)]
        with served(redis_server.url, **settings) as second:
            assert [status(second, each) for each in cookies] == [200, 200]
            shared.post("/logout")
            assert [status(second, each) for each in cookies] == [200, 401]
    stored = str(redis_server.client().hgetall(f"{unique_name}:{{state}}:records"))
    assert "trainee" in stored
    assert not [each for each in (token, TOKEN, *cookies[0].values()) if each in stored]
    with served(redis_server.url, **settings) as restarted:
        assert [status(restarted, each) for each in cookies] == [200, 401]
        assert cli("users", "remove", "trainee", *state).code == 0
        cli("users", "add", "trainee", "--role", "labeller", *state)
        assert [status(restarted, cookies[0]), status(restarted, token=token)] == [401, 401]
    assert "no user" in cli("users", "remove", "nobody", *state).err


def test_another_token_in_the_config_ends_its_sessions(tmp_path, log_in):
    with served(tmp_path / "state.db") as server:
        cookies = dict(log_in(server, TOKEN).cookies)
    with (
        served(tmp_path / "state.db", serve__token="another") as server,
        client(server.url, cookies=cookies) as browser,
    ):
        assert browser.get("/").status_code == 401


def test_no_nameless_token_is_made_once_an_admin_has_their_own(tmp_path, cli):
    for role, is_made in [("labeller", True), ("admin", False)]:
        token = cli("users", "add", role, "--role", role, "--state", tmp_path / "state.db").out
        with served(tmp_path / "state.db", serve__token="") as server:
            assert bool(server.token) == is_made
            with client(server.url, token.strip()) as own:
                assert own.get("/v1/status").is_success


def test_a_restore_lets_nobody_back_in(server, as_user, cli, tmp_path):
    state, (lead, gone) = tmp_path / "state.db", (as_user(n, "admin") for n in ("lead", "gone"))
    cli("state", "export", tmp_path / "backup", "--state", state)
    cli("users", "remove", "gone", "--state", state)
    assert cli("state", "import", tmp_path / "backup", "--force", "--state", state).code == 0
    assert [each.get("/v1/status").status_code for each in (lead, gone)] == [200, 401]


def test_users_outlast_a_store_that_hangs_or_comes_back_empty(start_redis, cli):
    redis = start_redis()
    with served(redis.url) as server:
        token = server.sessions.people.add("shop", "tagger")
        with client(server.url, token) as tagger:
            redis.pause()
            assert tagger.post("/v1/tag", json={"text": "退款"}).is_success
            redis.resume()
            redis.client().flushall()
            assert tagger.post("/v1/tag", json={"text": "退款"}).is_success
        wait_until(lambda: "shop" in cli("users", "list", "--state", redis.url).out, "the users")


def test_an_outage_lets_in_nobody_who_was_removed_before_it(start_redis, cli):
    redis = start_redis()
    with served(redis.url) as server:
        people = server.sessions.people
        with client(server.url, people.add("gone", "labeller")) as gone:
            cli("users", "remove", "gone", "--state", redis.url)
            wait_until(lambda: not people.team.users, "the server to follow, though nobody asks")
            redis.pause()
            assert gone.get("/v1/examples").status_code == 401
            redis.resume()


def test_a_proxy_may_leave_the_port_out_of_the_host_but_other_ports_stay_other_sites(server):
    with client(server.url) as browser:
        browser.headers.update({"host": "localhost", "origin": "http://localhost:8080"})
        cookie = browser.post("/login", data={"token": TOKEN}).headers["set-cookie"]
        browser.headers["cookie"] = cookie.partition(";")[0]
        for origin, status in [
            ("localhost:8081", 403),
            ("other:8080", 403),
            ("localhost:8080", 200),
        ]:
            tried = browser.post(
                "/try", data={"text": "退款"}, headers={"origin": f"http://{origin}"}
            )
            assert tried.status_code == status
