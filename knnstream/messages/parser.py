"""Turn a record into a message, or say why it is a dead letter."""

import hashlib
import re
import time
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from knnstream.errors import InputError
from knnstream.events import Document, Forget, Learn, Relabel, Teaching
from knnstream.labels import clean_labels
from knnstream.limits import MAX_ID_CHARS, MAX_JSON_DEPTH, MAX_MESSAGE_BYTES
from knnstream.messages.fields import FieldNames, find, pick
from knnstream.messages.json_errors import explain_json_error
from knnstream.messages.label_values import read_labels
from knnstream.messages.numerals import Number, check_not_rounded, spell_number

# "on" tags and teaches, "off" ignores labels, "feedback" teaches and gives no results.
TeachingMode = Literal["on", "off", "feedback"]

Reason = Literal[
    "empty",
    "too_large",
    "too_deep",
    "not_utf8",
    "not_json",
    "not_object",
    "bad_field",
    "bad_label",
    "missing_text",
    "missing_id",
    "missing_label",
    "teaching_off",
    "unknown_id",
    "not_teachable",
    "result_refused",
]

# Fractions stay as they were written, so copying one neither rounds it nor overflows.
_decode = msgspec.json.Decoder(float_hook=Raw).decode
TOO_DEEP = f"the JSON is nested more than {MAX_JSON_DEPTH} deep"
_TOO_LARGE = f"the message is larger than {MAX_MESSAGE_BYTES} bytes"


class BadMessage(InputError):
    """A message that cannot be used. `reason` is a stable code; the text names the field."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, str(self))


class Message(Struct, gc=False):
    """A `document` to tag, an event to teach, or both.

    `partition` and `offset` say where in a stream it stood. One from a file has no partition.
    """

    document: Document | None
    teaching: Teaching | None = None
    partition: str = ""
    offset: int = 0
    copied: dict[str, Any] | None = None


class Parser:
    """Turns Kafka records and the rows of files into messages.

    The fields at the paths in `copy` are kept, to be repeated in the result.

    >>> Parser().parse(b'{"id": 7, "label": "billing / refund"}').teaching.labels
    ('billing/refund',)
    """

    def __init__(
        self,
        fields: FieldNames | None = None,
        separator: str = "/",
        teaching: TeachingMode = "on",
        copy: tuple[str, ...] = (),
    ) -> None:
        self._fields = fields = fields or FieldNames()
        self._copy = copy
        self._separator = separator
        self._teaching = teaching
        paths = (fields.id, fields.title, fields.text, fields.label, fields.labels, fields.forget)
        self._find: Any = find if any("." in path for path in paths) else dict.get

    def parse(self, value: bytes | None, partition: str = "", offset: int = 0) -> Message:
        """Read UTF-8 JSON. Raises BadMessage."""
        if not value:
            raise BadMessage("empty", "the record has no value")
        if len(value) > MAX_MESSAGE_BYTES:
            raise BadMessage("too_large", _TOO_LARGE)
        try:
            json = value.decode()
        except UnicodeDecodeError as error:
            raise BadMessage("not_utf8", f"byte {error.start} is not UTF-8") from None
        return self._read(decode_record(json), partition, offset)

    def parse_fields(self, record: dict[str, Any], partition: str = "", offset: int = 0) -> Message:
        """Read a record that is decoded already, such as a file's row. Raises BadMessage."""
        try:
            size = len(msgspec.json.encode(record))
        except UnicodeEncodeError:
            raise BadMessage("not_utf8", "a field holds half of a surrogate pair") from None
        except RecursionError:
            raise BadMessage("too_deep", TOO_DEEP) from None
        if size > MAX_MESSAGE_BYTES:
            raise BadMessage("too_large", _TOO_LARGE)
        return self._read(record, partition, offset)

    def _read(self, record: dict[str, Any], partition: str, offset: int) -> Message:
        fields, get = self._fields, self._find
        id, text, title = (
            get(record, fields.id),
            get(record, fields.text),
            get(record, fields.title),
        )
        forget = get(record, fields.forget)
        id = read_id(id, fields.id, forgetting=forget is True)

        labels: tuple[str, ...] = ()
        if self._teaching != "off":
            if (label := get(record, fields.label)) is not None:
                labels = self._add_labels(labels, label, fields.label)
            if (label := get(record, fields.labels)) is not None:
                labels = self._add_labels(labels, label, fields.labels)

        if forget is not None and forget is not False:
            return Message(None, self._forget(id, forget, labels), partition, offset)
        if text is None and not title:
            return Message(None, self._relabel(id, labels), partition, offset)

        if type(text) is not str:
            text = _absent(text, fields.text)
        if type(title) is not str:
            title = "" if title is None else _absent(title, fields.title)
        if not id:
            id = f"{partition}:{offset}" if partition else id_from_text(text, title)
        learn = Learn(id, text, labels, title) if labels else None
        if self._teaching == "feedback":
            if learn is None:
                raise BadMessage("missing_label", f"feedback needs {fields.label!r}")
            return Message(None, learn, partition, offset)
        copied = pick(record, self._copy) if self._copy else None
        return Message(Document(id, text, title), learn, partition, offset, copied)

    def _add_labels(self, labels: tuple[str, ...], value: Any, field: str) -> tuple[str, ...]:
        try:
            names = read_labels(value, plural=field != self._fields.label)
            return clean_labels((*labels, *names), self._separator)
        except InputError as error:
            raise BadMessage("bad_label", f"{field!r}: {error}") from None

    def _forget(self, id: str, flag: Any, labels: tuple[str, ...]) -> Forget:
        fields = self._fields
        if flag is not True:
            raise BadMessage("bad_field", f"{fields.forget!r} must be true or false")
        if self._teaching == "off":
            raise BadMessage("teaching_off", f"{fields.forget!r} was sent where nothing is taught")
        if labels:
            raise BadMessage("bad_field", f"{fields.forget!r} cannot come with a label")
        if not id:
            raise BadMessage("missing_id", f"{fields.forget!r} needs {fields.id!r}")
        return Forget(id, sent_at=time.time_ns() // 1_000_000)

    def _relabel(self, id: str, labels: tuple[str, ...]) -> Relabel:
        fields = self._fields
        if not labels:
            raise BadMessage("missing_text", f"the message has no {fields.text!r}")
        if not id:
            raise BadMessage("missing_text", f"a label needs {fields.text!r} or {fields.id!r}")
        return Relabel(id, labels)


def decode_record(json: str) -> dict[str, Any]:
    """Decode one JSON object, from Kafka or from a file. Raises BadMessage."""
    try:
        record = _decode(json.removeprefix("\ufeff"))
    except msgspec.DecodeError as error:
        place = re.search(r"byte (\d+)", str(error))
        rest = json.encode()[int(place[1]) :][:20].decode(errors="ignore") if place else ""
        problem = explain_json_error(f"not a JSON object: {error}", rest)
        raise BadMessage("not_json", problem) from None
    except RecursionError:
        raise BadMessage("too_deep", TOO_DEEP) from None
    if type(record) is not dict:
        raise BadMessage("not_object", "not a JSON object")
    if json.count("{") + json.count("[") > MAX_JSON_DEPTH and _is_too_deep(record):
        raise BadMessage("too_deep", TOO_DEEP)
    return record


def id_from_text(text: str, title: str = "") -> str:
    """The id of a message that has none and comes from a file."""
    return hashlib.blake2b(f"{title}\0{text}".encode(), digest_size=8).hexdigest()


def read_id(value: Any, field: str, forgetting: bool) -> str:
    """The id in a field's value, which is empty if there is none. Raises BadMessage."""
    if value is None:
        return ""
    try:
        if type(value) is not str:
            if type(value) is bool or not isinstance(value, Number):
                raise InputError("an id must be a string or a number")
            value = spell_number(value)
        elif not forgetting:  # Whatever was once stored can be forgotten.
            check_not_rounded(value)
    except InputError as error:
        raise BadMessage("bad_field", f"{field!r}: {error}") from None
    if len(value) > MAX_ID_CHARS:
        raise BadMessage("bad_field", f"{field!r} is longer than {MAX_ID_CHARS} characters")
    return str(value)


def _absent(value: Any, field: str) -> str:
    if value is not None:
        raise BadMessage("bad_field", f"{field!r} must be a string")
    return ""


def _is_too_deep(record: Mapping[str, Any]) -> bool:
    level: list[Any] = [record]
    for _ in range(MAX_JSON_DEPTH):
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
    return bool(level)
