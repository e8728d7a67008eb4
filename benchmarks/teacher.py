"""How often a teacher is asked, and how good the final answers are.

Vectors are kept in .cache/vectors. The variable TRACER may name the python of an environment that
has tracer-llm, which is then run on the same stream with the same vectors.
"""

import gzip
import json
import os
import random
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.meaning import kept_vectors
from benchmarks.support.corpora import Data, header, main, percent, row
from benchmarks.support.rig import Rig, Subject
from knnstream.evaluation.replay import RecordedTeacher, Recording
from knnstream.events import FIRST, Document, Learn
from knnstream.meaning import load_encoder
from knnstream.messages.message import Message
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.settings import ModelSettings
from knnstream.state.replica import Replica
from knnstream.teacher import Policy
from tests.servers.teacher import HANG, MockTeacher

ENCODER = "Xenova/all-MiniLM-L6-v2"
ORDERS = 5
THRESHOLDS = (0.6, 0.65, 0.7, 0.75, 0.8, 0.85)
BACKLOG = 50_000
WRONG_SHARE, LAST = 0.15, 2000


def recorded(data: Data) -> None:
    """banking77-llm, with GPT-4's recorded answers: the mean of five orders"""
    seed, stream = data.read("banking77-llm", "seed"), _with_answers(data)
    print(f"The teacher alone: {percent([x['llm'] == x['label'] for x in stream]):.2f}\n")
    header("encoder", "below", "calls", "right")
    for encoder in (None, ENCODER):
        for below in THRESHOLDS:
            settings, policy = ModelSettings(encoder=encoder), Policy(below)
            runs = [_run(settings, seed, _shuffled(stream, n), policy) for n in range(ORDERS)]
            asked, right = np.mean(runs, axis=(0, 2))
            row(encoder or "none", str(below), round(asked * len(stream)), f"{100 * right:.2f}")


def simulated(data: Data) -> None:
    """From names alone, with a simulated teacher that is wrong in 15%: the last 2,000 messages"""
    header("corpus", "messages", "below", "asked, %", "right, %")
    for corpus in ("clinc150", "thucnews-titles", "reviews-zh"):
        train, test = data.split(corpus)
        names, chance = sorted({each.labels[0] for each in train}), random.Random(0)
        test = [each for each in test if each.labels[0] in names]
        stream = []
        for each in _shuffled(train, 0) + _shuffled(test, 0):
            label = each.labels[0]
            wrong = chance.choice([name for name in names if name != label])
            answer = wrong if chance.random() < WRONG_SHARE else label
            stream.append({"id": each.id, "text": each.text, "label": label, "llm": answer})
        for below in THRESHOLDS[:4] if data.dev else [Policy().below]:
            asked, right = _run(ModelSettings(categories=tuple(names)), [], stream, Policy(below))
            row(corpus, len(stream), str(below), percent(asked[-LAST:]), percent(right[-LAST:]))


def tracer(data: Data) -> None:
    """TRACER on banking77-llm, with the same encoder: the mean of five orders"""
    if not (python := os.environ.get("TRACER")):
        return
    seed = [{"text": x.text, "llm": x.labels[0]} for x in data.read("banking77-llm", "seed")]
    rows = seed + (stream := _with_answers(data))
    for each, vector in zip(
        rows, load_encoder(ENCODER).encode([x["text"] for x in rows]), strict=True
    ):
        each["vector"] = np.frombuffer(vector, np.int8).tolist()
    command = [python, "-P", "-W", "ignore", Path(__file__).parent / "support/tracer_peer.py"]
    header("target agreement", "calls", "right")
    for target in (0.8, 0.85):
        inputs = (json.dumps([seed, _shuffled(stream, n), target]) for n in range(ORDERS))
        runs = [json.loads(subprocess.check_output(command, input=x, text=True)) for x in inputs]
        calls, right = np.mean(runs, axis=0)
        row(str(target), round(calls), f"{100 * right / len(stream):.2f}")


def hanging(data: Data) -> None:
    """The daemon while the endpoint hangs: the medians of seven turns, and of their ratios"""
    with Rig(data.folder, 20_000) as rig, MockTeacher(lambda _: HANG) as endpoint:
        teacher = {"teacher__url": endpoint.url}
        daemons = {
            "no teacher": rig.daemon("usual"),
            "a teacher": rig.daemon("asking", **teacher),
            "a teacher and revisions": rig.daemon(
                "both", **teacher, kafka__topics__revisions="new"
            ),
        }
        turns = np.array([[_measure(each) for each in daemons.values()] for _ in range(8)])[1:]
    header("", "messages a second", "%", "CPU µs a message", "%", "p99 ms", "%")
    figures, shares = np.median(turns, axis=0), 100 * np.median(turns / turns[:, :1], axis=0)
    for name, own, share in zip(daemons, figures, shares, strict=True):
        row(name, *np.column_stack([own, share]).ravel().tolist())


def _measure(daemon: Subject) -> tuple[float, float, float]:
    def cpu_seconds() -> float:
        return float(
            re.search(r"\nprocess_cpu_seconds_total (.*)", daemon.process.get("/metrics")[1])[1]
        )

    before = cpu_seconds()
    rate = daemon.throughput(count=BACKLOG)
    cost = (cpu_seconds() - before) / BACKLOG * 1e6
    return rate, cost, np.percentile(daemon.latencies_ms(0), 99)


def _run(
    settings: ModelSettings, seed: Sequence[Learn], stream: Sequence[dict], policy: Policy
) -> tuple[list[bool], list[bool]]:
    """As `replay --teacher-field`. For each message: whether it cost a call, and ended right."""
    pipeline = Pipeline(Replica.scratch(Model(settings)))
    pipeline.teach(_shuffled(seed, 0))
    pipeline.settle()
    teacher = RecordedTeacher(Recording("llm", policy), pipeline, FIRST)
    asked, right, calls = [], [], 0
    for each in stream:
        message = Message(Document(each["id"], each["text"]), record=each)
        [result] = pipeline.process([message]).results
        right.append(teacher.revise(message, result).label == each["label"])
        asked.append(teacher.usage.calls > calls)
        calls = teacher.usage.calls
    return asked, right


def _with_answers(data: Data) -> list[dict]:
    path = data.folder / "banking77-llm" / f"{'dev' if data.dev else 'test'}.jsonl.gz"
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def _shuffled(rows: Sequence, seed: int) -> list:
    return random.Random(seed).sample(rows, len(rows))


if __name__ == "__main__":
    with kept_vectors(ENCODER):
        main(__doc__, [recorded, simulated, tracer, hanging])
