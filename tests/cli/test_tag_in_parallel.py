"""A big file is tagged by several processes, which show only in the time that it takes."""

import gzip
import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import msgspec
import pytest

from knnstream.events import Document, Learn
from knnstream.model.model import Model
from knnstream.settings import ModelSettings
from knnstream_daemon.cli import tagger
from tests.cli.message_files import SAMPLE, STARTERS, to_lines, write

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def state(cli, tmp_path):
    cli("learn", write(tmp_path / "starters.jsonl", STARTERS), "--state", tmp_path / "state.db")
    return tmp_path / "state.db"


@pytest.mark.parametrize("cut", [0, 99], ids=["whole", "cut off"])
def test_the_output_is_that_of_one_process(cli, state, tmp_path, monkeypatch, cut):
    packed = gzip.compress(((to_lines(SAMPLE) + "\n{broken\n") * 20).encode())
    (tmp_path / "a.jsonl.gz").write_bytes(packed[: len(packed) - cut])
    counts, workers = [], tagger.Workers
    monkeypatch.setattr(tagger, "PARALLEL_BYTES", 1000)
    monkeypatch.setattr(tagger, "Workers", lambda work, n: counts.append(n) or workers(work, n))
    one, two = (cli("tag", tmp_path / "a.jsonl.gz", "--state", state, "--jobs", n) for n in (1, 2))
    assert (one == two, one.out.count("\n") > 4500, counts) == (True, True, [2])


def test_a_small_file_and_a_pipe_start_no_process(cli, state, tmp_path, monkeypatch):
    monkeypatch.setattr(tagger, "Workers", None)
    assert cli("tag", write(tmp_path / "a.jsonl", SAMPLE), "--state", state, "--jobs", 2).code == 0
    assert cli("tag", "--state", state, "--jobs", 2, stdin="退款").code == 0


def test_a_model_with_an_encoder_is_never_forked(monkeypatch):
    monkeypatch.setattr(tagger, "Workers", None)
    model = SimpleNamespace(settings=ModelSettings(encoder="some/model"), tag=lambda *_: [])
    assert list(tagger.BatchTagger(model, False, False).tag([[]], 10**9, jobs=2)) == [([], [])]


def test_a_worker_that_is_not_forked_gets_the_same_model():
    model = Model()
    model.apply([Learn(each["id"], each["text"], (each["label"],)) for each in STARTERS])
    work = tagger.BatchTagger(model, explain=True, show_texts=True)
    task = msgspec.msgpack.encode([Document("1", "退款多久能到账")])
    assert pickle.loads(pickle.dumps(work))(task) == work(task)


@pytest.mark.parametrize(
    "stop",
    [
        lambda tag: os.killpg(tag.pid, signal.SIGINT),
        lambda tag: tag.stdout.close(),
        lambda tag: tag.kill(),
    ],
    ids=["ctrl-c", "closed pipe", "killed"],
)
def test_no_worker_outlives_the_command(state, tmp_path, stop):
    (tmp_path / "a.txt").write_text("退款多久能到账\n" * 200_000)
    command = [sys.executable, "-m", "knnstream_daemon", "tag", tmp_path / "a.txt", "--jobs", "2"]
    with subprocess.Popen(
        [*command, "--state", state],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as tag:
        try:
            assert tag.stdout.readline()
            stop(tag)
            # The workers share standard error, so it ends only when the last of them has.
            _, err = tag.communicate(timeout=60)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(tag.pid, signal.SIGKILL)
    assert (tag.returncode != 0, err) == (True, b"")
