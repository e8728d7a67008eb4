"""Turn a record into a message, or say why it is a dead letter."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import Raw

from knnstream.errors import InputError
from knnstream.events import Document, Forget, Labels, Learn, Origin, Relabel
from knnstream.labels import clean_labels
from knnstream.limits import MAX_ID_CHARS, MAX_JSON_DEPTH, MAX_MESSAGE_BYTES
from knnstream.messages.fields import (
    FieldNames,
    Paths,
    Several,
    find,
    pick,
    steps,
    with_side_fields,
)
from knnstream.messages.message import BadMessage, Message
from knnstream.messages.origins import now, read_origin
from knnstream.messages.values import Number, as_written, read_labels, respell, spell_number
from knnstream.settings import ModelSettings

# "on" tags and teaches, "off" ignores labels, "feedback" teaches and gives no results.
TeachingMode = Literal["on", "off", "feedback"]

_TOO_LARGE = f"the message is larger than {MAX_MESSAGE_BYTES} bytes"
# Databases have many ways to say true and false, and Canal makes a string of each.
_MARKS = dict.fromkeys(("true", "t", "yes", "y"), True)
_MARKS |= dict.fromkeys(("false", "f", "no", "n", "", "infinity", "-infinity"), False)
_NUMBER_OR_DATE = re.compile(r"(?P<year>\d{4})-\d\d-\d\d.*|-?\d+(\.\d*)?")
_INFINITY = 9e18  # Debezium writes PostgreSQL's as a number above this.

# Fractions stay as they were written, so copying one neither rounds it nor overflows.
_decode = msgspec.json.Decoder(float_hook=Raw).decode
TOO_DEEP = f"the JSON is nested more than {MAX_JSON_DEPTH} deep"

# The usual causes of invalid JSON, which a parser reports only as an unexpected character.
_CAUSES = {
    r"NaN|-?Infinity": "JSON has no NaN or Infinity: write null",
    r"None|True|False|'": "this is Python's notation: write it with json.dumps",
    r"//|/\*|#": "JSON has no comments",
    r"```": "remove the Markdown fence",
    r"[“”‘’：，]": "JSON needs plain quotes, colons and commas",
    r"[\]}]|,\s*$": "look for a comma after the last item",
}


class Parser:
    """Turns Kafka records and the rows of files into messages.

    The fields at the paths in `copy` are kept, to be repeated in the result. The label
    for each further question of the `model` is in the field of that name.

    >>> Parser().parse(b'{"id": 7, "label": "billing / refund"}').teaching.labels
    ('billing/refund',)
    """

    def __init__(
        self,
        fields: FieldNames | None = None,
        model: ModelSettings | None = None,
        teaching: TeachingMode = "on",
        copy: tuple[str, ...] = (),
    ) -> None:
        self._fields = fields = fields or FieldNames()
        self._copy = copy
        model = model or ModelSettings()
        self._separator, self._questions = model.separator, model.questions
        self._teaching, self._side_fields = teaching, model.fields
        are_keys = all(type(p) is str and steps(p) == [p] for p in msgspec.structs.astuple(fields))
        self._find: Any = dict.get if are_keys else find

    def parse(self, value: bytes | None, partition: str = "", offset: int = 0) -> Message:
        """Read UTF-8 JSON. Raises BadMessage."""
        return self._read(decode_record(decode_utf8(checked_value(value))), partition, offset)

    def parse_fields(
        self, record: dict[str, Any], partition: str = "", offset: int = 0, id: str = ""
    ) -> Message:
        """Read a record that is decoded already, such as a file's row. Raises BadMessage.

        An `id` takes the place of the record's own.
        """
        try:
            size = len(msgspec.json.encode(record))
        except UnicodeEncodeError:
            raise BadMessage("not_utf8", "a field holds half of a surrogate pair") from None
        except RecursionError:
            raise BadMessage("too_deep", TOO_DEEP) from None
        if size > MAX_MESSAGE_BYTES:
            raise BadMessage("too_large", _TOO_LARGE)
        return self._read(record, partition, offset, id)

    def _read(self, record: dict[str, Any], partition: str, offset: int, id: str = "") -> Message:
        fields, get = self._fields, self._find
        text, title = get(record, fields.text), get(record, fields.title)
        forget = get(record, fields.forget)
        if is_column := forget is not None and fields.forget != "forget":
            forget = is_marked(forget, fields.forget)
        id = id or read_id(get(record, fields.id), fields.id, forgetting=forget is True)

        labels: Labels = ()
        answers: tuple[tuple[str, Labels], ...] = ()
        if self._teaching != "off" and not (is_column and forget):  # A deleted row keeps its label.
            if (label := get(record, fields.label)) is not None:
                labels = self._add_labels(labels, label, fields.label)
            if (label := get(record, fields.labels)) is not None:
                labels = self._add_labels(labels, label, fields.labels)
            for name in self._questions:
                if (label := record.get(name)) is not None and (
                    own := self._add_labels((), label, name)
                ):
                    answers += ((name, own),)

        if forget is not None and forget is not False:
            return Message(
                None, self._forget(id, forget, bool(labels or answers)), partition, offset
            )
        if text is None and not title:
            return Message(None, self._relabel(id, labels, answers, record), partition, offset)

        if type(text) is not str:
            text = text_of(text, fields.text)
        if type(title) is not str:
            title = "" if title is None else text_of(title, fields.title)
        if title or self._side_fields:
            title = with_side_fields(title, record, self._side_fields)
        if not id:
            id = f"{partition}:{offset}" if partition else id_from_text(text, title)
        learn = None
        if labels or answers:
            learn = Learn(id, text, labels, title, origin=self._origin(record), answers=answers)
        if self._teaching == "feedback":
            if learn is None:
                raise BadMessage("missing_label", f"feedback needs {fields.label!r}")
            return Message(None, learn, partition, offset)
        copied = pick(record, self._copy) if self._copy else None
        return Message(Document(id, text, title), learn, partition, offset, copied, record)

    def _add_labels(self, labels: tuple[str, ...], value: Any, field: str) -> tuple[str, ...]:
        try:
            names = read_labels(value, plural=field == self._fields.labels)
            return clean_labels((*labels, *names), self._separator)
        except InputError as error:
            raise BadMessage("bad_label", f"{field!r}: {error}") from None

    def _forget(self, id: str, flag: Any, has_label: bool) -> Forget:
        fields = self._fields
        if flag is not True:
            raise BadMessage(
                "bad_field", f"{fields.forget!r} must be true or false", field=fields.forget
            )
        if self._teaching == "off":
            raise BadMessage("teaching_off", f"{fields.forget!r} was sent where nothing is taught")
        if has_label:
            raise BadMessage(
                "bad_field", f"{fields.forget!r} cannot come with a label", field=fields.forget
            )
        if not id:
            raise BadMessage("missing_id", f"{fields.forget!r} needs {fields.id!r}")
        return Forget(id, sent_at=now())

    def _relabel(
        self,
        id: str,
        labels: Labels,
        answers: tuple[tuple[str, Labels], ...],
        record: dict[str, Any],
    ) -> Relabel:
        fields = self._fields
        if not (labels or answers):
            raise BadMessage("missing_text", f"the message has no {fields.text!r}")
        if not id:
            raise BadMessage("missing_text", f"a label needs {fields.text!r} or {fields.id!r}")
        return Relabel(id, labels, origin=self._origin(record), answers=answers)

    def _origin(self, record: dict[str, Any]) -> Origin:
        by, source = names = self._fields.labelled_by, self._fields.label_source
        return read_origin(self._find(record, by), self._find(record, source), names)


def no_value() -> BadMessage:
    return BadMessage("empty", "the record has no value")


def checked_value(value: bytes | None) -> bytes:
    """The value of a record that is one message. Raises BadMessage."""
    if not value:
        raise no_value()
    if len(value) > MAX_MESSAGE_BYTES:
        raise BadMessage("too_large", _TOO_LARGE)
    return value


def is_marked(value: Any, field: str) -> bool:
    """Whether a column says that its row is deleted: by a flag, or by the time when it was.

    >>> [is_marked(each, "deleted") for each in ("t", 1, "2026-03-01 08:00", "0", "0000-00-00")]
    [True, True, True, False, False]
    """
    text = "" if value is None else as_written(value).lower()
    if text in _MARKS:
        return _MARKS[text]
    if found := _NUMBER_OR_DATE.fullmatch(text):
        # A column that may not be null says "never" with one of the first or the last years.
        return "1970" < found["year"] < "9999" if found["year"] else 0 < float(text) < _INFINITY
    raise BadMessage(
        "bad_field", f"{field!r} must be true or false, a number or a time", field=field
    )


def text_of(value: Any, field: Paths, may_be_number: bool = False) -> str:
    """The text at a field. The values of several paths become its lines. Raises BadMessage."""
    if value is None or type(value) is str:
        return value or ""
    parts = value if isinstance(value, Several) else [value] if may_be_number else None
    if parts is None or not all(isinstance(x, str | Number) and type(x) is not bool for x in parts):
        raise BadMessage("bad_field", f"{field!r} must be a string", field=field)
    return "\n".join(as_written(part) for part in parts if part != "")


def decode_utf8(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise BadMessage("not_utf8", f"byte {error.start} is not UTF-8") from None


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
    is_long = len(json) > 2 * MAX_JSON_DEPTH
    if is_long and json.count("{") + json.count("[") > MAX_JSON_DEPTH and _is_too_deep(record):
        raise BadMessage("too_deep", TOO_DEEP)
    return record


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


def explain_json_error(error: str, rest: str) -> str:
    """Add the likely cause to a parser's message. `rest` is the JSON from where it stopped.

    >>> explain_json_error("invalid character", 'NaN}')
    'invalid character; JSON has no NaN or Infinity: write null'
    """
    causes = (cause for pattern, cause in _CAUSES.items() if re.match(pattern, rest))
    return "; ".join([error, *causes])


def read_id(value: Any, field: str, forgetting: bool) -> str:
    """The id in a field's value, which is empty if there is none. Raises BadMessage."""
    if value is None:
        return ""
    try:
        if type(value) is not str:
            if type(value) is bool or not isinstance(value, Number):
                raise InputError("an id must be a string or a number", "bad_id")
            value = spell_number(value)
        elif not forgetting:  # An id that is stored already can be forgotten, however it looks.
            respell(value)  # It refuses "1.23457E+17", which many different ids round to.
    except InputError as error:
        raise BadMessage("bad_field", f"{field!r}: {error}", field=field) from None
    if len(value) > MAX_ID_CHARS:
        raise BadMessage(
            "bad_field", f"{field!r} is longer than {MAX_ID_CHARS} characters", field=field
        )
    return str(value)


def id_in_key(key: Any, path: str) -> str:
    """The id in a record's decoded key, which is empty if there is none. Raises BadMessage.

    >>> id_in_key({"shop": "a", "no": 7}, "no"), id_in_key({"shop": "a", "no": 7}, "id")
    ('7', 'a:7')
    """
    if not isinstance(key, dict):
        parts = [key]
    elif (value := find(key, path)) is not None:
        parts = [value]
    else:
        parts = list(key.values())
    ids = [read_id(part, "the key", forgetting=True) for part in parts]
    return read_id(":".join(ids), "the key", forgetting=True) if any(ids) else ""


def id_from_text(text: str, title: str = "") -> str:
    """The id of a message that has none and comes from a file."""
    return hashlib.blake2b(f"{title}\0{text}".encode(), digest_size=8).hexdigest()
