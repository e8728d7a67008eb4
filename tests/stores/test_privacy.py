"""Users' texts are readable by their owner alone, and what is erased stays erased."""

import os
import stat

import pytest

from knnstream_daemon.config import StateConfig
from knnstream_daemon.stores.backup import export_examples, export_state
from tests.library.texts import starter
from tests.pipeline.streams import TAUGHT, feed


@pytest.fixture
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.usefixtures("_usual_umask")
def test_only_the_owner_may_read_files_with_texts(join, tmp_path):
    replica = join(StateConfig(url=str(tmp_path / "state.db")))
    feed(replica, TAUGHT)
    export_state(replica, tmp_path / "backup")
    export_examples(replica.model, tmp_path / "examples")
    starter().save(tmp_path / "saved")
    names = ["state.db", "state.db-wal", "state.db-shm", "backup", "examples", "saved"]
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()}
    assert modes == dict.fromkeys(names, 0o600)
