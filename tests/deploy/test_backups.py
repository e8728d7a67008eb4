"""The scripts of the scheduled backup, on a real state."""

import os
import signal
import subprocess
import time

import httpx
import pytest

from knnstream import Classifier
from knnstream_daemon import connect
from tests.deploy.programs import DEPLOY, program
from tests.servers.ports import free_port
from tests.servers.process import Process
from tests.texts import STARTER


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """It has backups that are 2 and 20 days old, and someone else's file."""
    monkeypatch.setenv("PATH", str(program("knnstream").parent), prepend=os.pathsep)
    (folder := tmp_path / "my backups").mkdir()
    for name, days in (("knnstream-2.knn", 2), ("knnstream-20.knn", 20), ("mine.knn", 20)):
        (folder / name).touch()
        os.utime(folder / name, (time.time() - days * 86400,) * 2)
    return folder


@pytest.fixture
def state(tmp_path):
    with connect(tmp_path / "state.db") as classifier:
        classifier.learn_many(STARTER, STARTER.values())
    return tmp_path / "state.db"


def back_up(folder, state, **variables):
    command = [DEPLOY / "backup.sh", folder, "--state", state]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_old_backups_go_only_once_a_new_one_is_written(folder, state):
    assert back_up(folder, folder / "absent.db").returncode != 0
    assert len([*folder.glob("*.knn")]) == 3
    assert back_up(folder, state).returncode == 0
    [new] = folder.glob("knnstream-*Z.knn")
    assert {each.name for each in folder.iterdir()} == {new.name, "knnstream-2.knn", "mine.knn"}
    assert len(Classifier.load(new)) == len(STARTER)


def test_a_wrong_number_of_days_deletes_nothing(folder, state):
    assert "KEEP_DAYS must be" in back_up(folder, state, KEEP_DAYS="0").stderr
    assert len([*folder.iterdir()]) == 4


def test_the_daily_loop_backs_up_when_due_and_says_when(folder, state, tmp_path):
    loop, port = Process(tmp_path / "loop"), free_port()
    address = {"KNNSTREAM_METRICS__HOST": "127.0.0.1", "KNNSTREAM_METRICS__PORT": str(port)}
    command = [DEPLOY / "backup-daily.sh", folder, "--state", state]
    variables = os.environ | address | {"TMPDIR": str(tmp_path)}
    loop.spawn(command, env=variables, start_new_session=True)

    def page(name="metrics.txt"):
        try:
            return httpx.get(f"http://127.0.0.1:{port}/{name}", trust_env=False).text
        except httpx.ConnectError:
            return ""

    try:
        loop.wait_for(lambda: [*folder.glob("knnstream-*Z.knn")], "a backup")
        [new] = folder.glob("knnstream-*Z.knn")
        metric = f"knnstream_backup_timestamp_seconds {int(new.stat().st_mtime)}\n"
        loop.wait_for(lambda: page() == metric, "its time")
        assert ".knn" not in page("")
    finally:
        os.killpg(loop.child.pid, signal.SIGKILL)
        loop.kill()
