"""What watching for rising topics costs a daemon in throughput and in memory."""

import itertools
import random
import time
from pathlib import Path
from statistics import median

from benchmarks.support.corpora import Data, header, main, row, taught
from benchmarks.support.rig import Rig
from knnstream.events import Document
from knnstream.messages.message import Message
from knnstream.pipeline import Pipeline
from knnstream.rising.watch import new_watch, observe
from knnstream.state.replica import Replica

EXAMPLES, BACKLOG, TURNS = 20_000, 10_000, 7
BUSY = 400_000  # Messages between the two stages: less than a minute of a backlog.
BATCH = 500


def throughput(data: Data) -> None:
    """Two daemons take turns at backlogs of weibo-hot-stream, through real Kafka and Redis"""
    header("messages", "share watched", "throughput, % of one that does not watch", "range")
    with Rig(data.folder, EXAMPLES) as rig:
        subjects = [rig.daemon("on"), rig.daemon("off", rising__enabled="false")]
        for subject in subjects:
            subject.throughput(0, count=2000)
        for stage, before in ("the first", 0), (f"after {BUSY:,} more", BUSY):
            for _ in range(before // BACKLOG):
                subjects[0].throughput(0, BACKLOG)
            rates = [[each.throughput(0, BACKLOG) for each in subjects] for _ in range(TURNS)]
            shares = sorted(100 * watching / plain for watching, plain in rates)
            row(
                f"{TURNS * BACKLOG:,}, {stage}",
                f"{subjects[0].process.metric('rising_watched_share'):.0%}",
                median(shares),
                f"{shares[0]:.0f} to {shares[-1]:.0f}",
            )


def time_a_message(data: Data) -> None:
    """CPU time for a message that is watched, in µs, beside that of the pipeline"""
    train, test = data.split("weibo-hot-stream")
    model = taught(train[-EXAMPLES:]).model
    header("weibo-hot-stream", "announcements", "pipeline", "watch")
    for order, rows in (("shuffled", random.Random(0).sample(test, len(test))), ("in order", test)):
        pipeline, watch = Pipeline(Replica.scratch(model)), new_watch(model)
        tagging = watching = found = 0
        for start in range(0, len(rows), BATCH):
            batch = [Message(Document(x.id, x.text)) for x in rows[start : start + BATCH]]
            started = time.process_time()
            outcome = pipeline.process(batch)
            tagged = time.process_time()
            found += len(observe(watch, batch, outcome, now=0))
            tagging, watching = tagging + tagged - started, watching + time.process_time() - tagged
        row(order, found, 1e6 * tagging / len(rows), 1e6 * watching / len(rows))


def memory(data: Data) -> None:
    """Resident MB while two million messages are watched: weibo-hot-stream, over and over"""
    rows = data.read("weibo-hot-stream", "train")
    model = taught(rows[:EXAMPLES], discovery={"mode": "off"}).model
    pipeline, watch = Pipeline(Replica.scratch(model)), new_watch(model)
    batches = [rows[start : start + BATCH] for start in range(0, len(rows) - BATCH, BATCH)]
    outcomes = [pipeline.process([Message(Document(x.id, x.text)) for x in b]) for b in batches]
    header("messages", "announcements", "MB")
    found, tagged = 0, itertools.cycle(zip(batches, outcomes, strict=True))
    for done in range(BATCH, 2_000_001, BATCH):
        batch, outcome = next(tagged)
        messages = [Message(Document(f"{done}-{x.id}", x.text)) for x in batch]
        found += len(observe(watch, messages, outcome, now=0))
        if done % 400_000 == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            row(f"{done:,}", f"{found:,}", pages * 4096 / 1e6)


if __name__ == "__main__":
    main(__doc__, [throughput, time_a_message, memory])
