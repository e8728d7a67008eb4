"""Turn a record into a message, or say why it is a dead letter."""

import time
from typing import Any, Literal

import msgspec

from knnstream.errors import InputError
from knnstream.events import Document, Forget, Learn, Relabel
from knnstream.labels import clean_labels
from knnstream.limits import MAX_MESSAGE_BYTES
from knnstream.messages.decoding import TOO_DEEP, decode_record
from knnstream.messages.fields import FieldNames, find, pick
from knnstream.messages.ids import id_from_text, read_id
from knnstream.messages.label_values import read_labels
from knnstream.messages.message import BadMessage, Message

# "on" tags and teaches, "off" ignores labels, "feedback" teaches and gives no results.
TeachingMode = Literal["on", "off", "feedback"]

_TOO_LARGE = f"the message is larger than {MAX_MESSAGE_BYTES} bytes"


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
        text, title = get(record, fields.text), get(record, fields.title)
        forget = get(record, fields.forget)
        id = read_id(get(record, fields.id), fields.id, forgetting=forget is True)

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
        return Message(Document(id, text, title), learn, partition, offset, copied, record)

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


def _absent(value: Any, field: str) -> str:
    if value is not None:
        raise BadMessage("bad_field", f"{field!r} must be a string")
    return ""
