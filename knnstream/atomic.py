"""Write a file whole or not at all, and leave no temporary copy of users' texts behind."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import IO

_PREFIX = ".knnstream-"


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` if the block ends well.

    Only its owner may read it (mode 0600), since what knnstream writes holds users' texts.
    """
    target = Path(path).resolve()  # A link is written through, not replaced.
    with scratch_folder(target.parent) as folder:
        draft = folder / "draft"
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a private folder in `parent`, or in the system's temporary folder, and then remove it.

    A process that is killed cannot do so. Each therefore locks a file in its folder, and first
    removes the folders beside it whose lock is free.
    """
    parent = parent or Path(gettempdir())
    for lock in parent.glob(f"{_PREFIX}*/locked"):
        with suppress(OSError), lock.open("r+b") as file:
            _lock(file)
            shutil.rmtree(lock.parent)
    try:
        scratch = TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(parent)) from None
    with scratch as name, (lock := Path(name, "unlocked")).open("wb") as file:
        with suppress(OSError):  # Where there are no locks, no other process removes the folder.
            _lock(file)
            lock.rename(lock.with_name("locked"))
        yield Path(name)


def _lock(file: IO[bytes]) -> None:
    """Lock a file until it is closed. Raises OSError if it is locked already."""
    if sys.platform == "win32":
        raise OSError("no flock")
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
