"""The commands of Getting started and of Trying a change, in order, on a real Kafka and Redis."""

import csv
import json
import os
import re
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path

import yaml

from knnstream.sample import SAMPLE_STREAM
from tests.encoders import build_encoder
from tests.servers import Daemon, wait_until
from tests.servers.daemon import KNNSTREAM
from tests.servers.process import Process
from tests.servers.web import TOKEN, client

DOCS = Path(__file__).parents[1] / "docs"
SAMPLE = [json.loads(line) for line in SAMPLE_STREAM.read_bytes().splitlines()]
LABELLED = [each for each in SAMPLE if {"text", "label"} <= each.keys()]
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


class Reader(ExitStack):
    """Does what the manual says, with the names in `own` replaced."""

    def __init__(self, cli, own):
        super().__init__()
        self._cli, self._own = cli, own
        self.daemons, self.printed = [], {}

    def follow(self, page, heading):
        """Do what stands between this heading and the next."""
        text = (DOCS / page).read_text(encoding="utf-8")
        for name, own in self._own.items():
            text = text.replace(name, own)
        section = next(each for each in re.split("\n##+ ", text) if each.startswith(heading))
        for language, block in re.findall(r"```(sh|yaml)\n(.*?)```", section, re.DOTALL):
            if language == "yaml":
                self._edit(Path(block.split()[1]), yaml.safe_load(block))
            else:
                for line in block.splitlines():
                    self._type(shlex.split(line))

    def _edit(self, path, keys):
        old = yaml.safe_load(path.read_bytes()) if path.exists() else {}
        path.write_bytes(yaml.safe_dump(merged(old, keys), encoding="utf-8"))

    def _type(self, words, stdin=""):
        match words:
            case ["echo", text, "|", *command]:
                self._type(command, text)
            case ["cp", source, target]:
                shutil.copy(source, target)
            case ["curl", "-s", url]:
                path = url.removeprefix("localhost:9464")
                status, self.printed[path] = self.daemons[0].get(path)
                assert status == 200
            case ["knnstream", "run", "-c", config]:
                daemon = Daemon(Path(config).stem, "-c", Path(config).resolve())
                self.daemons.append(self.enter_context(daemon))
            case ["knnstream", "serve", *arguments]:
                self._serve(arguments)
            case ["knnstream", *arguments]:
                code, self.printed[arguments[0]], err = self._cli(*arguments, stdin=stdin)
                assert code == 0, err
            case _:
                raise AssertionError(f"the test cannot run {words}")

    def _serve(self, arguments):
        server = self.server = Process(f"serve-{len(self.daemons)}")
        variables = {"BROWSER": "true", "KNNSTREAM_SERVE__TOKEN": TOKEN}
        server.spawn([*KNNSTREAM, "serve", *arguments, "--port", 0], env=os.environ | variables)
        self.callback(server.kill)
        server.wait_for(lambda: "Console and API: " in server.log, "the address")
        url = re.search(r"Console and API: (\S+)", server.log)[1]
        self.api = self.enter_context(client(url, TOKEN))

    def review(self, count):
        return self.api.post("/v1/review/take", json={"who": "me", "count": count}).json()


def write_csv(name, rows, columns):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


def test_from_unlabelled_tickets_to_a_changed_config(
    cli, kafka_server, start_redis, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    tickets, history = LABELLED[:60], LABELLED[60:]
    write_csv("unlabelled.csv", tickets, ["id", "text"])
    write_csv("labelled.csv", history, ["id", "text", "label"])
    own = {
        ENCODER: build_encoder(tmp_path / "encoder"),
        "kafka:9092": kafka_server.address,
        "redis://redis:6379/0": start_redis().url,
    }
    assert all(name in (DOCS / "getting-started.md").read_text("utf-8") for name in own)

    def labels_on(topic, count):
        wait_until(lambda: len(kafka_server.read(topic)) >= count, f"results on {topic}")
        results = [json.loads(record.value) for record in kafka_server.read(topic)]
        return {each["id"]: each["label"] for each in results}

    with Reader(cli, own) as reader:
        reader.follow("getting-started.md", "1.")
        assert "messages)" in reader.printed["groups"]

        reader.follow("getting-started.md", "2.")
        upload = Path("unlabelled.csv").read_bytes()
        reader.api.post("/v1/review/file?name=unlabelled.csv&wait=60", content=upload)
        truth = {each["id"]: each["label"] for each in tickets}
        group = reader.api.post("/v1/review/groups", json={}).json()[0]["messages"][:1]
        named = {"who": "me", "messages": group, "labels": [truth[group[0]["id"]]]}
        reader.api.post("/v1/review/groups/label", json=named).raise_for_status()
        for item in reader.review(4):
            label = {"who": "me", "id": item["id"], "labels": [truth[item["id"]]]}
            reader.api.post("/v1/review/label", json=label).raise_for_status()
        assert reader.server.terminate() == 0

        reader.follow("getting-started.md", "3.")
        assert Path("report.html").exists() and Path("tagged.xlsx").exists()

        reader.follow("getting-started.md", "4.")
        results = labels_on("tickets.tagged", len(tickets))
        assert sum(results[id] == label for id, label in truth.items()) > 0.7 * len(tickets)
        wait_until(lambda: reader.daemons[0].metric("model_version") > 5 + len(history), "t-17")
        wait_until(lambda: sum(kafka_server.committed("tagger").values()) == 61, "the commits")

        reader.follow("getting-started.md", "5.")
        assert 'knnstream_messages_total{status="known"}' in reader.printed["/metrics"]
        assert "丢件" in reader.printed["categories"]
        wait_until(lambda: reader.api.post("/v1/review/groups", json={}).json(), "groups")
        wait_until(lambda: reader.review(1), "messages from the topic")

        for heading in ("Trying a change", "1."):
            reader.follow("replay.md", heading)
        changes = csv.DictReader(Path("changes.csv").read_text("utf-8-sig").splitlines())
        invoices = {each["id"] for each in tickets if "发票" in each["text"]}
        assert {row["id"] for row in changes if row["after"] == "财务"} == invoices != set()

        reader.follow("replay.md", "2.")
        cli("send", "-", "-c", "tickets.yaml", stdin='{"id": "before", "text": "发票抬头写错了"}')
        assert labels_on("shadow.tagged", 1) == {"before": "财务"}
        assert labels_on("tickets.tagged", len(tickets) + 1)["before"] == "支付/发票"

        reader.follow("replay.md", "3.")
        cli("send", "-", "-c", "tickets.yaml", stdin='{"id": "after", "text": "发票抬头写错了"}')
        assert labels_on("tickets.tagged", len(tickets) + 2)["after"] == "财务"
