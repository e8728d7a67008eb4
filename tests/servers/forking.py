"""A daemon that is forked from a process which has already imported it.

Imports are most of a daemon's start, and the tests start well over a hundred.
"""

import multiprocessing
import os
import signal
import subprocess

from knnstream_daemon.cli import main
from tests.servers.daemon import KNNSTREAM, Daemon

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [__name__, "knnstream_daemon.service.startup", "rjieba", "scipy.sparse"]
)


class ForkedDaemon(Daemon):
    def spawn(self, command, **options):
        arguments = [str(word) for word in command[len(KNNSTREAM) :]]
        self.child = Fork(arguments, self.log_file, **options)


class Fork:
    """It has as much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, log_file, cwd, env):
        log_file.touch()
        self._process = _CONTEXT.Process(target=_run, args=(arguments, log_file, cwd, env))
        self._process.start()

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("knnstream", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self._process.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, log_file, cwd, env):
    with log_file.open("ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    main(arguments)
