"""From the last release to this version, and back, by the steps of docs/operating.md."""

import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from knnstream import Classifier
from tests.conftest import needing_programs
from tests.daemon.deployment import LESSONS, examples
from tests.pipeline.streams import labelled, novel
from tests.servers import wait_until
from tests.servers.daemon import KNNSTREAM
from tests.servers.process import find_program

RELEASE = "c33f255"


class Release:
    """The released source, run by this environment's Python."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {"PYTHONPATH": os.pathsep.join([str(folder), str(folder / "daemon")])}

    def __call__(self, *arguments, stdin=""):
        return subprocess.run(
            [*KNNSTREAM, *map(str, arguments)],
            input=stdin,
            env=os.environ | self.environment,
            cwd=self.folder,
            capture_output=True,
            encoding="utf-8",
        )

    def output(self, *arguments, stdin=""):
        done = self(*arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    with needing_programs():
        git = find_program("git", "install your system's package")
    command = [git, "archive", RELEASE, "knnstream", "daemon"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy lacks the released commit {RELEASE}: run `git fetch --unshallow`")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return Release(folder)


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def holdings(run, *state):
    """The examples, categories and offsets of a state, as one version's commands show them."""
    exported = run("state", "export", "-", "--examples", *state)
    categories = json.loads(run("categories", "list", "--json", *state))
    return {
        "examples": [
            {name: row.get(name) for name in ("id", "title", "text", "labels")}
            for row in map(json.loads, exported.splitlines())
        ],
        "categories": {each["label"]: (each["kind"], each["size"]) for each in categories},
        "marks": json.loads(run("state", "info", "--json", *state))["marks"],
    }


@pytest.fixture
def present(cli):
    def output(*arguments, stdin=""):
        done = cli(*arguments, stdin=stdin)
        assert done.code == 0, done.err
        return done.out

    return output


def test_a_state_file_and_its_backup(release, present, tmp_path):
    state, backup = ("--state", tmp_path / "state.db"), tmp_path / "backup.knn"
    release.output("tag", "--learn", *state, stdin=json_lines(labelled(40) + novel(15)))
    release.output("categories", "rename", "shop", "store", *state)
    release.output("state", "export", backup, *state)
    before = holdings(release.output, *state)
    assert "discovered" in {kind for kind, _ in before["categories"].values()}

    present("state", "import", backup, "--state", tmp_path / "restored.db")
    assert holdings(present, "--state", tmp_path / "restored.db") == before
    assert holdings(present, *state) == before
    assert len(Classifier.load(backup)) == 40
    release.output("state", "info", *state)  # Reading has left it as it was.

    present("tag", "--learn", *state, stdin=json_lines(LESSONS))
    assert holdings(present, *state)["examples"][:-3] == before["examples"]
    refused = release("tag", "--learn", *state, stdin=json_lines(examples(1)))
    assert (refused.returncode, "has format 3" in refused.stderr) == (1, True)
    assert len(holdings(present, *state)["examples"]) == 43


def test_running_daemons_are_replaced_one_at_a_time_and_can_go_back(
    deployment, release, present, tmp_path
):
    state, backup = ("--config", deployment.config_file()), tmp_path / "backup.knn"
    sent = []

    def send(rows, partition):
        deployment.send(rows, partition=partition)
        sent.extend(rows)

    def send_to_both(count):
        for partition in (0, 1):
            send(examples(count, start=1000 + len(sent)), partition)

    def assert_all_is_learned_once(run):
        deployment.wait_for_commit(len(sent))
        found = holdings(run, *state)
        taught = [row["id"] for row in sent if "label" in row]
        assert sorted(each["id"] for each in found["examples"]) == sorted(taught)
        assert discovered <= found["categories"].items()
        assert found["categories"]["store/refund"] == ("taught", 10)
        assert sum(mark["observed"] for mark in found["marks"].values()) == len(sent)
        version = json.loads(run("state", "info", "--json", *state))["model_version"]
        assert version == len(taught) + 1  # and the rename
        assert set(deployment.result_ids()) == {row["id"] for row in sent}

    old = deployment.start_replicas(2, partitions=2, environment=release.environment)
    send(labelled(40) + novel(15), partition=0)
    deployment.wait_for_commit(len(sent))
    release.output("categories", "rename", "shop", "store", *state)
    release.output("state", "export", backup, *state)
    before = holdings(release.output, *state)
    discovered = {each for each in before["categories"].items() if each[1][0] == "discovered"}
    assert discovered
    assert holdings(present, *state) == before

    send_to_both(20)
    new = [deployment.launch()]
    new[0].wait_for(lambda: send_to_both(1) or new[0].ready, "the new one")
    send_to_both(20)
    for daemon in old:
        wait_until(lambda d=daemon: "has format 3" in d.log and not d.ready, "the old to stop")
    assert old[0].terminate() == 0
    new.append(deployment.start())
    send_to_both(20)
    assert old[1].terminate() == 0
    send_to_both(20)
    assert_all_is_learned_once(present)
    for daemon in new:
        assert daemon.terminate() == 0
    assert len({daemon.logged("stopped")[-1]["digest"] for daemon in new}) == 1

    release.output("state", "import", backup, "--force", "--catch-up", *state)
    deployment.start(environment=release.environment)
    follower = deployment.replica()

    def offsets_read():
        follower.catch_up()
        return sum(mark.observed for mark in follower.marks.values())

    wait_until(lambda: offsets_read() == len(sent), "the old version to catch up")
    assert_all_is_learned_once(release.output)
