from contextlib import ExitStack

import pytest

from knnstream.settings import ModelSettings
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store


@pytest.fixture(params=["sqlite", "redis"])
def config(request, tmp_path, unique_name):
    """A test that asks for this runs on both stores."""
    if request.param == "sqlite":
        return StateConfig(url=str(tmp_path / "state.db"))
    return StateConfig(url=request.getfixturevalue("redis_server").url, prefix=unique_name)


@pytest.fixture
def connect():
    """`connect(config)` opens a store that is closed after the test."""
    with ExitStack() as stores:
        yield lambda config: stores.enter_context(open_store(config))


@pytest.fixture
def join(connect):
    """`join(config)` starts a replica with its own connection, as a daemon would."""
    return lambda config: open_replica(connect(config), ModelSettings(), reseed=True)
