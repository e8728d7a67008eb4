"""Write a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` if the block ends well.

    Only its owner may read it (mode 0600), since what knnstream writes holds users' texts.
    """
    target = Path(path).resolve()  # A link is written through, not replaced.
    try:
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".knnstream-")
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)
