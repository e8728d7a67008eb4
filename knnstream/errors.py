"""The errors that knnstream raises on purpose. Each message is one line that names the cause."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class Detail(str):
    """An error's line, which also has the `code` and `fields` that it can be translated from."""

    code: str
    fields: dict[str, object]

    def __new__(cls, line: str, code: str = "", /, **fields: object) -> Self:
        detail = super().__new__(cls, line)
        detail.code, detail.fields = code, fields
        return detail


def reworded(old: str, new: str) -> Detail:
    """The `new` line, with any code and fields that the `old` one has."""
    return Detail(new, old.code, **old.fields) if isinstance(old, Detail) else Detail(new)


def with_code(line: str, code: str) -> Detail:
    """The line with this code, unless it has one of its own."""
    return line if isinstance(line, Detail) and line.code else Detail(line, code)


class KnnstreamError(Exception):
    """Base of every expected failure. One that the console can show has a code, in its `detail`.

    An error that quotes the one being handled, to add a file's name say, keeps that one's code.

    >>> detail = InputError("there is no category 'a'", "no_category", label="a").detail
    >>> detail, detail.code, detail.fields
    ("there is no category 'a'", 'no_category', {'label': 'a'})
    """

    detail: Detail

    def __init__(self, line: str = "", code: str = "", /, **fields: object) -> None:
        super().__init__(str(line))
        source = line
        if isinstance(handled := sys.exception(), KnnstreamError) and handled.detail in line:
            source = handled.detail
        self.detail = Detail(line, code, **fields) if code else reworded(source, line)


class InputError(KnnstreamError, ValueError):
    """A message, label, file or command is wrong, and trying again will not help."""


class SettingsError(KnnstreamError, ValueError):
    """A setting is unknown, ill-typed or out of range."""


class SnapshotError(KnnstreamError):
    """A snapshot is cut off, damaged or of a newer format."""


class NewerFormat(SnapshotError):
    """A later version of knnstream wrote it."""


class StateError(KnnstreamError):
    """A stored state cannot be used until someone acts: a wrong password, say."""


class StateMissing(StateError):
    """The store holds no state."""


class StateDamaged(StateError):
    """Part of a stored state is gone."""


class TryLater(KnnstreamError):
    """The store cannot serve now. Nothing is wrong with the request, and repeating it is safe."""


class IndexMissing(TryLater):
    """The state holds another version's index, and this version's is not built yet."""

    def __init__(self) -> None:
        super().__init__("the state holds another version's index: waiting for a rebuild")


class EncoderError(KnnstreamError):
    """A sentence encoder is missing, damaged or not the one that a state was made with."""

    def __init__(self, name: str, problem: str, cause: Exception | None = None) -> None:
        detail = f" ({' '.join(str(cause).split())[:300] or type(cause).__name__})" if cause else ""
        super().__init__(f"the encoder {name} cannot be used: {problem}{detail}")


class MissingExtra(KnnstreamError):
    """A part that the plain install leaves out is needed."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the imports of an extra, so that its absence is an error that names it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{purpose} needs the extra {extra!r} (there is no module {error.name}): "
            f'in the knnstream folder, run pip install ".[{extra}]"',
            "missing_extra",
            extra=extra,
        ) from None
