"""The parser's inverse: puts a message's fields into a JSON object."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from knnstream.events import Forget, Origin
from knnstream.messages.fields import FieldNames
from knnstream.messages.label_values import is_plain
from knnstream.messages.message import Message
from knnstream.messages.paths import EVERY_ITEM, index_of, listed, steps


def with_message(value: dict[str, Any], message: Message, names: FieldNames) -> dict[str, Any]:
    """Return a copy of `value` with the message's fields, under the paths in `names`.

    Of several paths for a text, the first gets all of it.
    """
    document, teaching = message.document, message.teaching
    subject = document or teaching
    labels = list(getattr(teaching, "labels", ()))
    is_single = len(labels) == 1 and is_plain(labels[0])
    origin = getattr(teaching, "origin", Origin())
    fields = {
        names.id: subject.id if subject else None,
        listed(names.title)[0]: document.title or None if document else None,
        listed(names.text)[0]: document.text if document else None,
        names.label: labels[0] if is_single else None,
        names.labels: labels if labels and not is_single else None,
        names.forget: True if isinstance(teaching, Forget) else None,
        names.labelled_by: origin.by or None,
        names.label_source: origin.source if origin.source != "person" else None,
    }
    # A column that only shares a field's name must go too, or the parser would read it.
    for path in (*((name,) for name in names.paths), *map(_above_arrays, names.paths)):
        value = with_value(value, path, None)
    for name, content in fields.items():
        if content is not None:
            value = _with_content(value, steps(name), content)
    return value


def _above_arrays(path: str) -> list[str]:
    return list(takewhile(lambda step: not step.startswith("["), steps(path))) or [path]


def _with_content(node: Any, path: list[str], content: Any) -> Any:
    """Like `with_value`, but it also makes the arrays that the path goes through."""
    if not path:
        return content
    step, rest = path[0], path[1:]
    if not step.startswith("["):
        record = node if isinstance(node, dict) else {}
        return {**record, step: _with_content(record.get(step), rest, content)}
    if step in EVERY_ITEM and isinstance(content, list):
        return [_with_content(None, rest, each) for each in content]
    index, items = index_of(step) or 0, list(node) if isinstance(node, list) else []
    items += [{} if rest else ""] * (max(index + 1, -index) - len(items))
    items[index] = _with_content(items[index], rest, content)
    return items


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
