"""fastText's lines, in which each word that starts with __label__ is a label."""

import re
from typing import Any

from knnstream.errors import InputError
from knnstream.messages.label_values import is_plain

PREFIX = "__label__"

# fastText's own samples put a comma between the label and the text.
_LABEL = re.compile(rf"(?<!\S){PREFIX}(\S+?),?(?:\s+,)?(?:\s+|\Z)")


def line_record(line: str) -> dict[str, Any]:
    """The fields of a line of plain text.

    >>> line_record("__label__物流 __label__投诉 快递 太 慢")
    {'text': '快递 太 慢', 'label': ['物流', '投诉']}
    """
    labels = _LABEL.findall(line) if PREFIX in line else None
    if not labels:
        return {"text": line.strip()}
    if not (text := _LABEL.sub("", line).strip()):
        raise InputError(f"the line has no text: put a space after each {PREFIX} word")
    is_single = len(labels) == 1 and is_plain(labels[0])
    return {"text": text, "label": labels[0] if is_single else labels}
