"""Who may do what, from where, and how much."""

import http.client
import re
from contextlib import closing

import pytest

from knnstream.errors import SettingsError
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.config.schema import ServeConfig
from knnstream_daemon.web import limits
from knnstream_daemon.web.gate import is_our_host
from tests.servers import wait_until
from tests.servers.web import TAG_TOKEN, TOKEN, client, served
from tests.web.calls import refusal, send

QUESTION = {"text": "直播间抽奖的奖品怎么领"}


def routes(server):
    paths = server.api.get("/openapi.json").json()["paths"]
    listed = [(method, path) for path, methods in paths.items() for method in methods]
    return [*listed, ("get", "/metrics"), ("get", "/openapi.json"), ("get", "/"), ("get", "/x")]


@pytest.fixture
def browser(sample):
    with client(sample.url) as browser:
        browser.post("/login", data={"token": TOKEN}, headers={"origin": sample.url})
        assert browser.get("/").status_code == 200
        yield browser


@pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1], f"{TOKEN}x"])
def test_everything_but_the_probes_needs_the_token(sample, token):
    with client(sample.url, token) as stranger:
        assert {stranger.request(*route).status_code for route in routes(sample)} == {401}
        assert [stranger.get(probe).text for probe in ("/healthz", "/readyz")] == ["ok\n"] * 2
        for path in ("//v1/status", "/static/%2e%2e/v1/status", "/healthz/%2e%2e/v1/status"):
            assert stranger.get(sample.url + path).status_code == 401


def test_the_tag_token_only_tags(sample):
    with client(sample.url, TAG_TOKEN) as tagger:
        others = [route for route in routes(sample) if route != ("post", "/v1/tag")]
        assert {tagger.request(*route).status_code for route in others} == {403}
        assert tagger.post("/v1/tag?explain=true", json=QUESTION).status_code == 403
        result = tagger.post("/v1/tag", json=QUESTION).json()
        tagger.post("/login", data={"token": TAG_TOKEN}, headers={"origin": sample.url})
        assert not tagger.cookies
    assert re.fullmatch("new-[0-9a-f]{6}", result["label"])  # No word of its members.


def test_the_configs_explain_is_not_for_the_tag_token(tmp_path):
    with served(tmp_path / "state.db", messages__explain=True) as server:
        send(server.api, {**QUESTION, "label": "抽奖"})
        assert {"neighbors", "terms"} <= server.api.post("/v1/tag", json=QUESTION).json().keys()
        with client(server.url, TAG_TOKEN) as tagger:
            assert not {"neighbors", "terms"} & tagger.post("/v1/tag", json=QUESTION).json().keys()


def test_a_cookie_is_no_token_and_cannot_be_altered(sample, browser):
    [cookie] = browser.cookies.jar
    assert TOKEN not in cookie.value and cookie.has_nonstandard_attr("HttpOnly")
    assert {browser.get(sample.url + p).status_code for p in ("/v1/status", "//v1/status")} == {401}
    altered = {"cookie": f"{cookie.name}={cookie.value[::-1]}"}
    with client(sample.url) as other:
        assert other.get("/", headers=altered).status_code == 401
        browser.post("/logout", headers={"origin": sample.url})
        old = {"cookie": f"{cookie.name}={cookie.value}"}
        assert other.get("/", headers=old).status_code == 401


def test_a_link_logs_in_once(sample):
    link = f"/login?code={sample.sessions.new_code()}"
    for expected in (200, 401):
        with client(sample.url) as browser:
            browser.get(link)
            assert browser.get("/").status_code == expected


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://elsewhere.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "empty"},
    ],
)
def test_another_site_can_neither_read_nor_change(sample, browser, headers):
    assert browser.get("/", headers=headers).status_code == 403
    assert browser.post("/logout", headers=headers).status_code == 403
    assert browser.post("/login", data={"token": TOKEN}, headers=headers).status_code == 403
    asked = browser.options("/v1/tag", headers=headers | {"access-control-request-method": "POST"})
    assert (asked.status_code, "access-control-allow-origin" in asked.headers) == (403, False)


def test_another_site_may_link_here_but_a_change_must_say_where_it_is_from(browser):
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert browser.get("/", headers=link).status_code == 200
    assert browser.post("/logout", headers=link).status_code == 403
    assert browser.post("/logout").status_code == 403


def test_a_name_that_was_pointed_at_loopback_is_refused(sample):
    for host in ("rebound.example:8400", "localhost.rebound.example", "127.0.0.1.rebound.example"):
        assert sample.api.get("/login", headers={"host": host}).status_code == 421
        assert sample.api.get("/v1/status", headers={"host": host}).status_code == 421
    listed = ServeConfig("0.0.0.0", allowed_hosts=("Labels.example",))
    assert is_our_host("labels.example:443", listed) and not is_our_host("other.example", listed)
    assert is_our_host("knnstream-serve:8400", ServeConfig("0.0.0.0"))


def test_every_answer_has_the_security_headers(sample, browser):
    for response in (browser.get("/"), browser.get("/v1/x"), sample.api.get("/v1/status")):
        policy = response.headers["content-security-policy"]
        assert "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert response.headers["x-content-type-options"] == "nosniff"
        assert response.headers["cache-control"] == "no-store"


def announce(server, path, size, token=TOKEN):
    """Begin a request, and send none of its body."""
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    headers = {"content-length": size, "authorization": f"Bearer {token}"}
    connection.request("POST", path, headers=headers)
    return closing(connection)


@pytest.mark.parametrize(
    ("path", "size", "token", "expected"),
    [
        ("/v1/tag", limits.MAX_BODY_BYTES + 1, TOKEN, 413),
        ("/v1/examples/forget", limits.MAX_BODY_BYTES + 1, TOKEN, 413),
        ("/v1/imports", limits.MAX_UPLOAD_BYTES + 1, TOKEN, 413),
        ("/login", limits.MAX_OPEN_BODY_BYTES + 1, TOKEN, 413),
        ("/v1/imports", 1000, "wrong", 401),
    ],
)
def test_a_refusal_does_not_wait_for_the_body(sample, path, size, token, expected):
    with announce(sample, path, size, token) as connection:
        assert connection.getresponse().status == expected


def test_a_body_of_unstated_length_has_the_same_limit(sample):
    chunks = (b" " * 2**20 for _ in range(limits.MAX_BODY_BYTES // 2**20 + 1))
    assert refusal(sample.api.post("/v1/tag", content=chunks)) == (413, "too_large")


def test_a_full_queue_refuses_until_a_silent_client_is_given_up(sample, monkeypatch):
    def under_way():
        return sample.services.metrics.registry.get_sample_value(
            "knnstream_http_requests_under_way"
        )

    wait_until(lambda: under_way() == 0, "earlier requests to end")
    monkeypatch.setattr(limits, "MAX_REQUESTS", 1)
    with announce(sample, "/v1/tag", 10):
        wait_until(under_way, "the request to arrive")
        refused = sample.api.get("/v1/status")
        assert (refusal(refused), refused.headers["retry-after"]) == ((429, "busy"), "1")
        assert sample.api.get("/healthz").status_code == 200
    wait_until(lambda: sample.api.get("/v1/status").is_success, "room")
    monkeypatch.setattr(limits, "MAX_REQUESTS", 2)
    monkeypatch.setattr(limits, "BODY_SILENCE_SECONDS", 0.05)
    with announce(sample, "/v1/tag", 10) as silent:
        assert silent.getresponse().status == 408


@pytest.mark.parametrize("tokens", [("same", "same"), ("口令", ""), ("a ", "")])
def test_a_token_that_cannot_work_is_refused_without_being_shown(tokens):
    names = ("KNNSTREAM_SERVE__TOKEN", "KNNSTREAM_SERVE__TAG_TOKEN")
    with pytest.raises(SettingsError, match="token") as raised:
        load_config(environment=dict(zip(names, tokens, strict=True)))
    assert f"'{tokens[0]}'" not in str(raised.value)
