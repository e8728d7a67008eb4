"""Where results go: to standard output, or beside their rows in a file."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import msgspec

from knnstream.messages.files import BadRow
from knnstream.messages.files.message_reader import WholeBatch
from knnstream.messages.files.writing import as_copied, open_output
from knnstream.messages.files.writing.draft import Added, Draft
from knnstream.messages.message import BadMessage
from knnstream.messages.output import encode_output
from knnstream_daemon.cli.file_input import FileInput
from knnstream_daemon.cli.file_options import check_spares_inputs
from knnstream_daemon.cli.terminal import counted, say
from knnstream_daemon.config.schema import Config

# Takes a batch, and for each of its messages the JSON of its result, which may be empty.
Write = Callable[[WholeBatch, Sequence[bytes]], None]

_COLUMNS = {
    "label": str,
    "confidence": float,
    "status": str,
    "reason": str,
    "labels": list,
    "candidates": str,
    "cluster": str,
    "rule": str,
    "error": str,
}
_EXPLAINING_COLUMNS = {"terms": list, "neighbors": str}


def to_standard_output(source: FileInput, config: Config) -> Write:
    result_field = config.messages.result_field

    def write(batch: WholeBatch, results: Sequence[bytes]) -> None:
        lines = []
        messages = ((row, message) for row, message in batch if message)
        for (row, message), result in zip(messages, results, strict=True):
            if result:
                message.record = row.record
                try:
                    lines.append(encode_output(msgspec.Raw(result), message, result_field))
                except BadMessage as error:
                    source.bad.refuse(message, str(error))
        sys.stdout.buffer.write(b"\n".join([*lines, b""]))
        sys.stdout.buffer.flush()

    return write


@contextmanager
def to_file(
    path: Path, inputs: Sequence[Path], source: FileInput, config: Config, explain: bool
) -> Iterator[Write]:
    check_spares_inputs(path, inputs, config)
    added = Added(
        config.messages.result_field or "result",
        _COLUMNS | _EXPLAINING_COLUMNS if explain else _COLUMNS,
        () if source.is_pipe else inputs,
    )
    with open_output(path, added) as draft:
        yield partial(_add, draft, path.suffix)
        draft.columns |= source.files.columns
    say(f"Wrote {counted(draft.rows, 'row')} to {path}: see {draft.name_of('label')}.")


def _add(draft: Draft, suffix: str, batch: WholeBatch, results: Sequence[bytes]) -> None:
    remaining = iter(results)
    added = [
        msgspec.json.encode({"error": str(row.problem)})
        if isinstance(row, BadRow)
        else (message and next(remaining)) or b"{}"
        for row, message in batch
    ]
    draft.add([as_copied(row, suffix) for row, _ in batch], added)
