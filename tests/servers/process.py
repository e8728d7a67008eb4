"""Starting, waiting for and signalling the processes that tests own."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".cache"
# Seconds after which a wait fails. Only a failing test waits so long, even on a busy machine.
PATIENCE = 180


class MissingProgram(Exception):
    """A program is not installed. The message says how to get it."""


def find_program(name, advice):
    """Look on the PATH, then among the programs that `make tools` installed."""
    path = os.pathsep.join([os.environ.get("PATH", ""), str(CACHE / "tools" / "bin")])
    if found := shutil.which(name, path=path):
        return found
    raise MissingProgram(f"{name} is not installed: {advice}")


def wait_until(condition, what, seconds=PATIENCE):
    """Return the first true value of `condition()`."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(pause)
        pause = min(1.3 * pause, 0.25)  # Asking costs CPU that the awaited process needs.
    return value


class Process:
    """A child process that logs to a file. Subclasses give `start`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log_file = self.folder / "log"
        self.child = None

    def spawn(self, command, **options):
        with self.log_file.open("ab") as log:
            self.child = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **options,
            )

    def wait_for(self, condition, what, seconds=PATIENCE):
        """Like `wait_until`, but fail with the log, and at once if the process has ended."""
        try:
            wait_until(lambda: not self.running or condition(), what, seconds)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.log[-4000:]}") from None
        if not self.running:
            raise RuntimeError(f"exited while waiting for {what}:\n{self.log[-4000:]}")

    @property
    def running(self):
        return self.child is not None and self.child.poll() is None

    @property
    def log(self):
        return self.log_file.read_text(encoding="utf-8", errors="replace")

    def pause(self):
        self.child.send_signal(signal.SIGSTOP)

    def resume(self):
        self.child.send_signal(signal.SIGCONT)

    def kill(self):
        if self.child is not None:
            self.child.kill()
            self.child.wait()

    def terminate(self):
        """Ask it to stop, and return its exit code."""
        self.child.terminate()
        return self.child.wait(PATIENCE)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
