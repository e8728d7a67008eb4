"""Fixtures that every area shares: the real servers, and the command line."""

import io
import os
import sys
import uuid
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import pytest

from knnstream_daemon.cli import main
from tests.servers import KafkaServer, MissingProgram, RedisServer


def pytest_addoption(parser):
    parser.addoption(
        "--long-faults", type=int, metavar="SEED", help="run the long form of the fault test"
    )


def pytest_collection_modifyitems(items):
    """The longest file goes first, or one worker would still be at it when the rest are done."""
    items.sort(key=lambda item: item.path.name != "test_upgrade.py")


@contextmanager
def needing_programs():
    """Skip with advice when a program is missing. Under CI=true that is a failure."""
    try:
        yield
    except MissingProgram as missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(missing))


@pytest.fixture(scope="session", autouse=True)
def _without_the_users_config():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("KNNSTREAM_")]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def kafka_server(tmp_path_factory):
    with needing_programs(), KafkaServer(tmp_path_factory.mktemp("kafka")) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """Shared by all tests: keep to your own key prefix, such as `unique_name`."""
    with needing_programs(), RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def start_redis(tmp_path_factory):
    """`start_redis(*options)` starts a Redis that this test may pause, kill or misconfigure."""
    with ExitStack() as servers:

        def start(*options, port=None):
            folder = tmp_path_factory.mktemp("redis")
            with needing_programs():
                return servers.enter_context(RedisServer(folder, *options, port=port))

        yield start


@pytest.fixture
def unique_name():
    return f"test-{uuid.uuid4().hex[:8]}"


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """`cli("tag", "--state", path, stdin="...")` runs a command in this process."""

    def run(*arguments, stdin=""):
        data = stdin.encode() if isinstance(stdin, str) else stdin
        stream = io.TextIOWrapper(io.BufferedReader(io.BytesIO(data)), encoding="utf-8")
        monkeypatch.setattr(sys, "stdin", stream)
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return run
