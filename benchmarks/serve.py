"""How quickly `knnstream serve` tags, shows its pages, and gets a label to a daemon.

    python -m benchmarks.serve DATA [--only tags pages labels] [--state FILE] [--examples N]

DATA holds weibo-hot-stream/{train,test}.jsonl.gz. The model has learned train, its log of changes
is full, and the texts are those of test. `--state` names a file that holds that model already.
Requests are sent on a fixed schedule, and each is timed from when it was due, so that a stall
counts against every request that it delays.
"""

import argparse
import asyncio
import html
import itertools
import json
import os
import random
import re
import shutil
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles

from kafka import KafkaConsumer, TopicPartition
from msgspec.structs import replace

from benchmarks.support.corpora import Data, header, row
from knnstream import Classifier
from knnstream.events import Finish, Origin
from knnstream.messages.origins import now
from knnstream.model.changes import LIMITS
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores import open_store
from tests.daemon.deployment import Deployment
from tests.servers import KafkaServer, RedisServer
from tests.servers.daemon import KNNSTREAM
from tests.servers.ports import free_port
from tests.servers.process import Process
from tests.servers.web import TOKEN, client

RATE = 200
CONNECTIONS = 32
LOADS = 5
LABELS = 20
IMPORTED_ROWS = 20_000
DOORS = "api", "console"


@contextmanager
def serving(folder, **settings):
    """Yields a client that has the token."""
    port, process = free_port(), Process(folder / "serve")
    settings |= {"serve__port": port, "serve__token": TOKEN}
    variables = {f"KNNSTREAM_{key.upper()}": str(value) for key, value in settings.items()}
    process.spawn([*KNNSTREAM, "serve"], env=os.environ | variables)
    try:
        process.wait_for(lambda: "Console and API" in process.log, "the server")
        with client(f"http://127.0.0.1:{port}", TOKEN) as api:
            api.pid = process.child.pid
            yield api
    finally:
        process.kill()


async def tag_latencies(port, texts, is_over):
    """In ms. The client is bare, so that it takes little of the machine from the server."""
    idle, latencies = asyncio.LifoQueue(), []
    for _ in range(CONNECTIONS):
        idle.put_nowait(await asyncio.open_connection("127.0.0.1", port))
    head = f"POST /v1/tag HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n"

    async def ask(text, due):
        body = json.dumps({"text": text}).encode()
        reader, writer = connection = await idle.get()
        writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
        answer = await reader.readuntil(b"\r\n\r\n")
        assert answer.startswith(b"HTTP/1.1 200"), answer
        await reader.readexactly(int(answer.partition(b"content-length:")[2].split()[0]))
        latencies.append(1000 * (time.monotonic() - due))
        idle.put_nowait(connection)

    started = time.monotonic()
    async with asyncio.TaskGroup() as requests:
        for number, text in enumerate(itertools.cycle(texts)):
            await asyncio.sleep((due := started + number / RATE) - time.monotonic())
            requests.create_task(ask(text, due))
            if number >= RATE and is_over():
                break
    while not idle.empty():
        idle.get_nowait()[1].close()
    return latencies


def tags(api, test, seconds):
    texts = [each.text for each in test]
    labelled = ({"id": f"new-{e.id}", "text": e.text, "label": e.labels[0]} for e in test)
    file = "\n".join(map(json.dumps, itertools.islice(labelled, IMPORTED_ROWS)))
    jobs = {
        "nothing": None,
        "an export": lambda: api.post("/v1/exports", json={"format": "csv"}),
        "an import": lambda: api.post("/v1/imports", content=file),
        "the survey": lambda: api.get("/v1/categories/quality?wait=0"),
    }
    header(f"{RATE} tags a second during", "seconds", "job done", "p50 ms", "p99 ms", "most ms")
    for name, start in jobs.items():
        job, until = start().json() if start else {}, time.monotonic() + seconds

        def follow(job=job, until=until):
            while job.get("state", "running") == "running" and time.monotonic() < until:
                if "id" in job:
                    job |= api.get(f"/v1/jobs/{job['id']}?wait=0.5").json()
                else:
                    time.sleep(0.5)

        (follower := threading.Thread(target=follow)).start()
        ms = asyncio.run(
            tag_latencies(api.base_url.port, texts, lambda f=follower: not f.is_alive())
        )
        done = f"{job['done'] / (job['total'] or 1):.0%}" if "id" in job else ""
        p99 = quantiles(ms, n=100)[-1]
        row(name, len(ms) // RATE, done, *(f"{each:.1f}" for each in (median(ms), p99, max(ms))))
        finish(api, job)


def finish(api, job):
    while job.get("state") == "running":
        job = api.get(f"/v1/jobs/{job['id']}?wait=60").json()
    assert not job.get("error"), job


def with_a_full_log(rows):
    """An import, as many labels and requests of each kind as the log holds, and a merge."""
    most, classifier = LIMITS["console"][0], Classifier()
    imported, pick = rows[:-most] or rows, random.Random(0)
    texts, labels, ids = zip(*((e.text, e.labels, e.id) for e in imported), strict=True)
    classifier.learn_many(texts, labels, ids, import_name="train")
    for via, taught in [("kafka", rows[-most:]), *((e, pick.choices(rows, k=most)) for e in DOORS)]:
        origins = (Origin(now(), by=f"labeller {pick.randrange(20)}", via=via) for _ in taught)
        classifier.model.apply(replace(e, origin=o) for e, o in zip(taught, origins, strict=True))
    classifier.model.apply(Finish(f"{n:024x}", now()) for n in range(LIMITS["request"][0]))
    classifier.merge(*sorted(classifier.model.taxonomy.members)[:2])
    return classifier.model


def cpu_ms(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return 1000 * sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def pages(api, train, test):
    file = "\n".join(json.dumps({"text": each.text}) for each in test[:25_000])
    finish(api, api.post("/v1/review/file", content=file).json())
    finish(api, api.get("/v1/categories/quality").json())
    by_size = sorted(api.get("/v1/categories").json(), key=lambda each: each["total"])
    smallest, largest = by_size[0]["label"], by_size[-1]["label"]
    paths = ["/", "/review?window=1", "/try", "/categories", "/examples"]
    paths += [f"/category?label={largest}"]
    paths += [f"/examples?q={words}" for words in ("台风", "的", "iphone 发布", "没有这个词")]
    paths += [f"/examples?label={largest}&page=50", f"/example?id={train[0].id}"]
    paths += ["/suspects", "/imports", "/people", "/history", "/history?by=labeller 1&page=9"]
    requests = [("GET", path, None) for path in paths]
    requests += [
        ("POST", "/try", {"text": test[0].text}),
        ("POST", "/undo", {"by": "labeller 1"}),  # These three only ask.
        ("POST", "/category/delete", {"source": largest}),
        ("POST", "/category/move", {"source": largest, "target": smallest, "merging": "true"}),
    ]
    header("page", "first ms", "median ms", "most ms", "mean ms of CPU")
    for method, path, form in requests:
        before = cpu_ms(api.pid)
        answers = [api.request(method, path, data=form).raise_for_status() for _ in range(LOADS)]
        ms = [1000 * each.elapsed.total_seconds() for each in answers]
        cpu = (cpu_ms(api.pid) - before) / LOADS
        row(f"`{path}`", *(f"{each:.0f}" for each in (ms[0], median(ms), max(ms), cpu)))


def labels(folder, model, test):
    """From sending the console's form to reading a daemon's result that has the new label."""
    with ExitStack() as stack:
        kafka = stack.enter_context(KafkaServer(folder / "kafka"))
        redis = stack.enter_context(RedisServer(folder / "redis"))
        deployment = stack.enter_context(Deployment(kafka, redis.url, "bench", folder))
        with open_store(StateConfig(url=redis.url, prefix="bench")) as store:
            store.create(model, {})
        deployment.start()
        texts = {f"new-{each.id}": each.text for each in test[:2000]}
        deployment.process([{"id": id, "text": text} for id, text in texts.items()])
        api = stack.enter_context(serving(folder, **deployment.settings))
        results = KafkaConsumer(bootstrap_servers=kafka.address, fetch_max_wait_ms=20)
        stack.callback(results.close)
        results.assign([output := TopicPartition(deployment.output, 0)])
        results.position(output)
        browser = stack.enter_context(client(api.base_url))
        browser.headers["origin"] = f"http://127.0.0.1:{api.base_url.port}"
        browser.post("/login", data={"token": TOKEN})
        ms = []
        while len(ms) < LABELS:
            page = html.unescape(browser.get("/review?window=1").text)
            shown = dict(re.findall(r'name="(id|token|window)" value="(.*?)"', page)[:3])
            if "id" in shown:
                started, label = time.perf_counter(), f"label {len(ms)}"
                browser.post("/review/label", data=shown | {"label": label})
                deployment.send([{"text": texts[shown["id"]]}])
                assert json.loads(next(results).value)["label"] == label
                ms.append(1000 * (time.perf_counter() - started))
    header("from a label in the console to the daemon's answer", "median ms", "most ms")
    row(f"{LABELS} labels", f"{median(ms):.0f}", f"{max(ms):.0f}")


def main():
    parts = ["tags", "pages", "labels"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--state", type=Path)
    parser.add_argument("--examples", type=int, help="learn only so many")
    parser.add_argument("--seconds", type=float, default=10, help="of each run of tags")
    options = parser.parse_args()
    train, test = Data(options.data, dev=False).split("weibo-hot-stream")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        state = StateConfig(url=str(folder / "state.db"))
        if options.state:
            shutil.copy(options.state, state.url)
        with open_store(state) as store:
            if not options.state:
                store.create(with_a_full_log(train[: options.examples]), {})
            if "labels" in options.only:
                labels(folder, store.load()[0], test)
        if {"tags", "pages"} & {*options.only}:
            with serving(folder / "alone", state__url=state.url) as api:
                if "tags" in options.only:
                    tags(api, test, options.seconds)
                if "pages" in options.only:
                    pages(api, train, test)


if __name__ == "__main__":
    main()
