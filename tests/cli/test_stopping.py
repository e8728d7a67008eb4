"""A command that is stopped while it saves leaves no copy of the texts."""

import signal
import subprocess
import sys

import pytest

from tests.cli.message_files import STARTERS, write

# The signal comes when the rows have been written, but the file is not in its place yet.
STOPPED_WHILE_SAVING = """
import os, sys, xlsxwriter
from knnstream_daemon.cli import main
os.fsync = xlsxwriter.Workbook.close = lambda _: os.kill(os.getpid(), int(sys.argv[1]))
main(sys.argv[2:])
"""


@pytest.mark.parametrize(
    ("stop", "name"), [(signal.SIGTERM, "a.csv"), (signal.SIGKILL, "a.xlsx")], ids=str
)
def test_a_stopped_output_leaves_nothing(cli, tmp_path, stop, name):
    rows, state = write(tmp_path / "rows.jsonl", STARTERS), tmp_path / "state.db"
    cli("learn", rows, "--state", state)
    (folder := tmp_path / "out").mkdir()
    command = ["tag", rows, "--state", state, "-o", folder / name]
    done = subprocess.run([sys.executable, "-c", STOPPED_WHILE_SAVING, str(stop.value), *command])
    assert done.returncode in (-stop, 128 + stop)
    if stop == signal.SIGKILL:  # Nothing can act on that one, so the next run cleans up.
        assert cli(*command).code == 0
        (folder / name).unlink()
    assert list(folder.iterdir()) == []
