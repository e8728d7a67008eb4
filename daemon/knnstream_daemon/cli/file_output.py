"""The check of every command that reads files and writes one with -o."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from knnstream.errors import InputError
from knnstream.messages.files.file_reader import STANDARD_INPUT
from knnstream_daemon.config.schema import Config


def check_spares_inputs(path: Path, inputs: Sequence[Path], config: Config) -> None:
    """Refuse to write over an input or the state, even through a link or as standard input."""
    for each in [*inputs, Path(config.state.url)]:
        with suppress(OSError):
            status = os.fstat(sys.stdin.fileno()) if each == STANDARD_INPUT else each.stat()
            if os.path.samestat(status, path.stat()):
                raise InputError(f"-o {path} would replace what is being read: choose another name")
        if each.resolve() in path.resolve().parents:
            raise InputError(f"-o {path} is inside {each}, which is being read: put it elsewhere")
