"""The parser's inverse: puts a message's fields into a JSON object."""

from collections.abc import Iterable
from typing import Any

from knnstream.events import Forget
from knnstream.messages.fields import FieldNames
from knnstream.messages.label_values import is_plain
from knnstream.messages.message import Message


def with_message(value: dict[str, Any], message: Message, names: FieldNames) -> dict[str, Any]:
    """Return a copy of `value` with the message's fields, under the paths in `names`."""
    document, teaching = message.document, message.teaching
    subject = document or teaching
    labels = list(getattr(teaching, "labels", ()))
    is_single = len(labels) == 1 and is_plain(labels[0])
    fields = {
        names.id: subject.id if subject else None,
        names.title: document.title or None if document else None,
        names.text: document.text if document else None,
        names.label: labels[0] if is_single else None,
        names.labels: labels if labels and not is_single else None,
        names.forget: True if isinstance(teaching, Forget) else None,
    }
    # A column that only shares a field's name must go too, or the parser would read it.
    for path in (*((name,) for name in fields), *(name.split(".") for name in fields)):
        value = with_value(value, path, None)
    for name, content in fields.items():
        value = with_value(value, name.split("."), content)
    return value


def with_value(record: dict[str, Any], path: Iterable[str], content: Any) -> dict[str, Any]:
    """Return a copy that has `content` at this path. None removes what is there."""
    first, *rest = path
    inner = record.get(first)
    if content is None and (first not in record or (rest and not isinstance(inner, dict))):
        return record
    if rest:
        content = with_value(inner if isinstance(inner, dict) else {}, rest, content) or None
    changed = {key: value for key, value in record.items() if key != first}
    return changed if content is None else {**changed, first: content}
