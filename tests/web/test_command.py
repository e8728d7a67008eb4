"""`knnstream serve` as a process."""

import re
import sys
from contextlib import ExitStack

from tests.servers import wait_until
from tests.servers.daemon import KNNSTREAM
from tests.servers.ports import free_port
from tests.servers.process import Process
from tests.servers.web import client
from tests.web.calls import send


def test_from_a_new_state_to_a_clean_stop(tmp_path, compiled_kernels, monkeypatch):
    monkeypatch.setenv("KNNSTREAM_LOG__LEVEL", "debug")
    monkeypatch.setenv("KNNSTREAM_SERVE__TAG_TOKEN", "not-for-the-log")
    monkeypatch.setenv("KNNSTREAM_SERVE__METRICS_PORT", str(metrics_port := free_port()))
    process = Process(tmp_path)
    process.spawn([*KNNSTREAM, "serve", "--state", tmp_path / "new.db", "--port", 0])
    try:
        process.wait_for(lambda: "Token: " in process.log, "the token")
        url, token = re.findall(r"^(?:Console and API|Token): (\S+)", process.log, re.MULTILINE)
        assert url.startswith("http://127.0.0.1:")
        with client(url, token) as api, client(f"http://127.0.0.1:{metrics_port}") as prometheus:
            assert api.post("/v1/tag", json={"text": "hello"}).json()["status"] == "unknown"
            send(
                api, [{"id": id, "text": f"{id} words", "label": "a"} for id in ("kept", "secret")]
            )
            api.get("/v1/examples", params={"query": "secret words"})
            send(api, {"id": "secret", "forget": True})
            counted = 'knnstream_http_requests_total{route="/v1/messages",status="200"} 2'
            wait_until(lambda: counted in prometheus.get("/metrics").text, "the metrics")
            assert process.terminate() == 0
    finally:
        process.kill()
    assert process.log.count(token) == 1
    assert not re.search("not-for-the-log|secret|Traceback|Warning", process.log)
    assert b"secret words" not in b"".join(path.read_bytes() for path in tmp_path.glob("new.db*"))


def test_without_the_extra(cli, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "knnstream_daemon.web.server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    outcome = cli("serve", "--state", tmp_path / "new.db")
    assert (outcome.code, '".[serve]"' in outcome.err) == (1, True)


def test_what_a_killed_server_left_goes_at_the_next_start(tmp_path, compiled_kernels, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("KNNSTREAM_SERVE__TOKEN", "token")

    def start(name):
        (tmp_path / name).mkdir()
        process = Process(tmp_path / name)
        servers.callback(process.kill)
        process.spawn([*KNNSTREAM, "serve", "--state", tmp_path / "state.db", "--port", 0])
        process.wait_for(lambda: "Console and API: " in process.log, "the address")
        return process

    def copies():
        return sum(b"secret words" in path.read_bytes() for path in temporary.rglob("*.jsonl"))

    with ExitStack() as servers:
        first = start("first")
        with client(re.findall(r"Console and API: (\S+)", first.log)[0], "token") as api:
            send(api, {"id": "secret", "text": "secret words", "label": "a"})
            api.post("/v1/exports", json={}, params={"wait": 60})
        start("beside")
        assert copies() == 1
        first.kill()
        start("after")
        assert copies() == 0
