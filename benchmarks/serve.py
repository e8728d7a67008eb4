"""How quickly `knnstream serve` shows its pages, and gets a label to a daemon.

    python -m benchmarks.serve DATA [--only pages labels] [--state FILE] [--examples N]

DATA holds weibo-hot-stream/{train,test}.jsonl.gz. The model has learned train, its log of changes
is full, and the texts are those of test. `--state` names a file that holds that model already.
"""

import argparse
import html
import json
import random
import re
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from kafka import KafkaConsumer, TopicPartition
from msgspec.structs import replace

from benchmarks.support.corpora import Data, header, row
from benchmarks.support.serving import finish, serving
from benchmarks.support.timing import cpu_seconds
from knnstream import Classifier
from knnstream.events import Finish, Origin
from knnstream.messages.origins import now
from knnstream.model.changes import LIMITS
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores import open_store
from tests.daemon.deployment import Deployment
from tests.servers import KafkaServer, RedisServer
from tests.servers.web import TOKEN, client

LOADS = 5
LABELS = 20
DOORS = "api", "console"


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
        before = cpu_seconds(api.pid)
        answers = [api.request(method, path, data=form).raise_for_status() for _ in range(LOADS)]
        ms = [1000 * each.elapsed.total_seconds() for each in answers]
        cpu = 1000 * (cpu_seconds(api.pid) - before) / LOADS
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
    parts = ["pages", "labels"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--state", type=Path)
    parser.add_argument("--examples", type=int, help="learn only so many")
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
        if "pages" in options.only:
            with serving(folder / "alone", state__url=state.url) as api:
                pages(api, train, test)


if __name__ == "__main__":
    main()
