"""`tag --learn` erases a forgotten text though its input does not end."""

import os
import signal
import subprocess
import sys

import pytest

from tests.cli.message_files import to_lines
from tests.servers.process import wait_until


@pytest.mark.parametrize("ending", ["stays idle", "is interrupted"])
def test_a_forgotten_text_leaves_the_file(cli, tmp_path, ending):
    def is_erased():
        return not any(b"qx4471" in file.read_bytes() for file in tmp_path.glob("state.db*"))

    arguments = ["tag", "--learn", "--state", tmp_path / "state.db"]
    cli(*arguments, stdin=to_lines([{"id": "p", "text": "passport qx4471", "label": "account"}]))
    assert not is_erased()
    delay = {"KNNSTREAM_STATE__SNAPSHOT_AFTER_FORGET_SECONDS": "1" if "idle" in ending else "600"}
    with subprocess.Popen(
        [sys.executable, "-m", "knnstream_daemon", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | delay,
        # A shell that runs the tests in the background has it ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(to_lines([{"id": "p", "forget": True}, {"text": "hello"}]).encode())
        process.stdin.flush()
        assert process.stdout.readline()
        if ending == "is interrupted":
            process.send_signal(signal.SIGINT)
            process.wait(60)
        wait_until(is_erased, "the text to be erased")
