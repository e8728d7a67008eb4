"""Time every door, on small and large models with short and long texts.

    python -m benchmarks.speed DATA [--other CHECKOUT] [--only library daemon] [--cpu]

Contenders take turns, and each figure is the median of those. Every turn starts from the same
state and gets the start of the corpus's test, in its order. A command is timed whole.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

from benchmarks.support.corpora import Data, header, row, texts
from benchmarks.support.rig import RATE, Rig
from benchmarks.support.serving import latencies_during_jobs, serving
from benchmarks.support.timing import cpu_seconds, medians, seconds
from knnstream.batches import full_batches
from tests.servers.daemon import KNNSTREAM

SUPPORT = Path(__file__).parent / "support"
ARRAY = 500  # Messages in a request.
REPLAYED = 4  # One in so many messages.


class Workload(NamedTuple):
    corpus: str
    examples: int | None  # The last so many of train.
    messages: int | None


WORKLOADS = {
    "many-short": Workload("weibo-hot-stream", None, None),
    "few-short": Workload("weibo-hot-stream", 420, 10_000),
    "many-long": Workload("sogou-reduced", 5000, 1000),
    "few-long": Workload("sogou-reduced", 180, 1000),
}
BESIDE_FASTTEXT = "weibo-hot-stream", "products-zh", "sogou-reduced"


class Site:
    """A checkout at work on a workload, in a folder of its own. Its doors return seconds."""

    def __init__(self, checkout, folder, train, test, by_cpu):
        self.environment = {"PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'daemon'}"}
        self.folder, self.train, self.test, self.by_cpu = folder, train, test, by_cpu
        self.messages = [{"id": each.id, "text": each.text} for each in test]
        folder.mkdir()
        self._write("train.jsonl", labelled(train))
        self._write("labelled.jsonl", labelled(test[: len(test) // REPLAYED]))
        self._write("messages.jsonl", self.messages)
        self._write("line.jsonl", self.messages[:1])

    @cached_property
    def learning(self):
        """The time of `learn`, which makes the state that all other doors start from."""
        self.call(sys.executable, "-c", "from knnstream.model.model import warm_up; warm_up()")
        took = self.timed("learn", "train.jsonl", "--state", "learned.db")
        self.call(*KNNSTREAM, "state", "export", "backup", "--state", "learned.db")
        return took

    def fresh_state(self):
        for old in self.folder.glob("state.db*"):
            old.unlink()
        return shutil.copy(self.folder / "learned.db", self.folder / "state.db")

    def call(self, *command):
        options = {"cwd": self.folder, "env": os.environ | self.environment}
        done = subprocess.run(command, capture_output=True, check=False, **options)
        assert not done.returncode, done.stderr.decode()
        return done.stdout

    def timed(self, *arguments):
        clock = (lambda: sum(os.times()[2:4])) if self.by_cpu else time.perf_counter
        return seconds(partial(self.call, *KNNSTREAM, *arguments), clock)

    def _write(self, name, messages):
        lines = (json.dumps(each, ensure_ascii=False) + "\n" for each in messages)
        (self.folder / name).write_text("".join(lines), encoding="utf-8")


def labelled(rows):
    return [{"id": each.id, "text": each.text, "label": each.labels[0]} for each in rows]


def library(site):
    clock = "process_time" if site.by_cpu else "perf_counter"
    took = json.loads(site.call(sys.executable, SUPPORT / "library_doors.py", clock))
    return {f"`{method}`": 1e6 * each / len(site.test) for method, each in took.items()}


def commands(site):
    state, each = ("--state", site.fresh_state()), 1e6 / len(site.test)
    return {
        "`tag` on one line, ms": 1e3 * site.timed("tag", "line.jsonl", *state),
        "`tag --jobs 1`": each * site.timed("tag", "messages.jsonl", "--jobs", "1", *state),
        "`replay`": each * REPLAYED * site.timed("replay", "labelled.jsonl", *state),
        "`tag --learn`": each * site.timed("tag", "messages.jsonl", "--learn", *state),
        "`learn`, once": 1e6 * site.learning / len(site.train),
    }


def http(site):
    arrays = [json.dumps(each) for each in full_batches(site.messages, ARRAY)]
    with serving(site.folder, site.environment, state__url=site.fresh_state()) as api:

        def post(path):
            for array in arrays:
                api.post(path, content=array).raise_for_status()

        clock = partial(cpu_seconds, api.pid) if site.by_cpu else time.perf_counter
        return {
            f"`POST {path}`": 1e6 * seconds(partial(post, path), clock) / len(site.test)
            for path in ("/v1/tag", "/v1/messages")
        }


def compare(doors, sites, repeats):
    turns = [[doors(site) for site in sites] for _ in range(repeats)]
    for door in turns[0][0]:
        times = [f"{median(turn[at][door] for turn in turns):,.0f}" for at in range(len(sites))]
        ratios = [turn[0][door] / other[door] for turn in turns for other in turn[1:]]
        row(door, *times, *([f"{median(ratios):.2f}"] if ratios else []))


def start_daemon(rig, site):
    name = site.folder.name
    variables = {"KNNSTREAM_STATE__URL": rig.redis.url, "KNNSTREAM_STATE__PREFIX": name}
    site.call("env", *map("=".join, variables.items()), *KNNSTREAM, "state", "import", "backup")
    subject = rig.launch(name, rows=site.test, environment=site.environment)
    subject.process.wait_until_ready()
    return subject


def daemon(rig, bare, daemons, site, repeats):
    """Each turn goes on through the test, and a tenth of it at first lets the processes settle."""
    backlog = min(len(site.test), 10_000)

    def cost(subject, labelled_every):
        before = cpu_seconds(subject.process.child.pid)
        rate = subject.throughput(labelled_every, backlog)
        used = cpu_seconds(subject.process.child.pid) - before
        return 1e6 * (used / backlog if site.by_cpu else 1 / rate)

    for subject in (bare, *daemons):
        subject.throughput(count=backlog // 2)
    for name, every in (("no labels", 0), ("a tenth labelled", 10)):
        turns = [[cost(each, every) for each in (*daemons, bare)] for _ in range(repeats)]
        cells = [
            f"{median(turn[at] for turn in turns):,.0f} "
            f"({median(turn[-1] / turn[at] for turn in turns):.0%} of the bare loop)"
            for at in range(len(daemons))
        ]
        ratios = [turn[0] / other for turn in turns for other in turn[1:-1]]
        row(f"daemon, {name}", *cells, *([f"{median(ratios):.2f}"] if ratios else []))


def pauses(subjects, sites):
    """Latency, whose most is the longest pause."""
    header("ms to a result", "p50", "p99", "most")
    for name, subject in subjects.items():
        row(f"{name}, {RATE:,} a second, a tenth labelled", *spread(subject.latencies_ms(10)))
    for name, site in sites.items():
        with serving(site.folder, site.environment, state__url=site.fresh_state()) as api:
            for job, ms in latencies_during_jobs(api, site.test):
                row(f"{name} server, {job}", *spread(ms))


def spread(ms):
    percentiles = quantiles(ms, n=100, method="inclusive")
    return [f"{each:.0f}" for each in (percentiles[49], percentiles[98], max(ms))]


def beside_fasttext(data, options):
    """One pass trains it: its time to tag does not depend on that. rivals.py has the accuracy."""
    from benchmarks.support import peers

    header("µs a message", "`tag_many`", "fastText", "ratio")
    for corpus in BESIDE_FASTTEXT:
        train, test = data.split(corpus)
        taggers = {"ours": peers.Knnstream(), "theirs": peers.FastText(passes=1)}
        for tagger in taggers.values():
            tagger.learn(train)
        asked = texts(test[:: max(1, len(test) // 3000)])
        works = {name: partial(tagger.tag, asked) for name, tagger in taggers.items()}
        clock = time.process_time if options.cpu else time.perf_counter
        ours, theirs = medians(works, clock=clock).values()
        row(corpus, 1e6 * ours / len(asked), 1e6 * theirs / len(asked), f"{ours / theirs:.2f}")


def measure(name, data, folder, rig, options):
    corpus, examples, messages = WORKLOADS[name]
    train, test = data.split(corpus)
    train, test = train[-(examples or 0) :], test[:messages]
    checkouts = {"this": Path(__file__).parents[1], "other": options.other}
    sites = {
        side: Site(checkout.resolve(), folder / f"{name}-{side}", train, test, options.cpu)
        for side, checkout in checkouts.items()
        if checkout
    }
    print(f"\n{name}: {len(train):,} examples of {corpus}, {len(test):,} messages\n")
    header("µs a message", *sites, *["ratio"] * bool(options.other))
    assert all(site.learning for site in sites.values())
    for doors in (library, commands, http):
        if doors.__name__ in options.only:
            compare(doors, list(sites.values()), options.repeats)
    has_pauses = "pauses" in options.only and examples is None
    if not (has_pauses or "daemon" in options.only):
        return
    bare_loop = [sys.executable, "-P", SUPPORT / "bare_loop.py"]
    bare = rig.launch(f"{name}-bare", rows=test, command=bare_loop)
    daemons = {f"{side} daemon": start_daemon(rig, site) for side, site in sites.items()}
    if "daemon" in options.only:
        daemon(rig, bare, list(daemons.values()), sites["this"], options.repeats)
    if has_pauses:
        print()
        pauses({"bare loop": bare} | daemons, sites)
    for subject in (bare, *daemons.values()):
        subject.process.kill()


def main():
    parts = ["library", "commands", "http", "daemon", "pauses", "fasttext"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument("--other", type=Path, help="another checkout to compare with")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    options = parser.parse_args()
    data = Data(options.data, dev=False)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        needs_servers = {"daemon", "pauses"} & {*options.only}
        rig = stack.enter_context(Rig(options.data)) if needs_servers else None
        for name in options.workloads if options.only != ["fasttext"] else ():
            measure(name, data, folder, rig, options)
    if "fasttext" in options.only:
        print()
        beside_fasttext(data, options)


if __name__ == "__main__":
    main()
