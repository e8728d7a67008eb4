"""How many examples a command must encode, and its progress in that."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from knnstream.settings import ModelSettings
from knnstream_daemon.cli.terminal import counted, progress, say

if TYPE_CHECKING:
    from knnstream.model.model import Model

LINE_SECONDS = 5.0


def changes_encoder(model: Model, settings: ModelSettings) -> bool:
    """Whether the settings name a model that is not the state's. A copy of that one is not."""
    from knnstream.meaning import load_encoder

    encoder = settings.encoder and load_encoder(settings.encoder, settings.encoder_prompt)
    return (encoder.identity if encoder else "") != model.encoding.record.identity


def count_to_encode(model: Model, settings: ModelSettings) -> int:
    if not settings.encoder:
        return 0
    if changes_encoder(model, settings):
        return len(model.examples)
    return sum(not each.vector for each in model.examples.values())


@contextmanager
def encoding_progress(total: int) -> Iterator[None]:
    """A bar on a terminal. Elsewhere a line now and then, since this can take many minutes."""
    from knnstream.meaning import watching_encoding

    done, next_line = 0, time.monotonic() + LINE_SECONDS

    def note() -> None:
        nonlocal done, next_line
        done += 1
        advance(1)
        if time.monotonic() >= next_line and not sys.stderr.isatty():
            next_line = time.monotonic() + LINE_SECONDS
            say(f"Encoded {done:,} of {counted(total, 'example')}.")

    with progress("Encoding", total, shown=total > 0) as advance, watching_encoding(note):
        yield
