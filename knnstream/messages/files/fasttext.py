"""fastText's lines, in which each word that starts with __label__ is a label."""

import re
from typing import Any

from knnstream.errors import InputError
from knnstream.messages.files.lines import MAX_LINE_CHARS, Lines
from knnstream.messages.values import is_plain

PREFIX = "__label__"
LABELLED = re.compile(f'"?{PREFIX}')

# fastText's own samples put a comma between the label and the text.
_LABEL = re.compile(rf"(?<!\S){PREFIX}(\S+?),?(?:\s+,)?(?:\s+|\Z)")
_COMMENT = re.compile(r"(?<!\S)__comment__")  # doccano puts its comments after the text.
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"\s*')


def unquoted(lines: Lines) -> Lines:
    """doccano writes the lines as a CSV of one column, so a quoted text may take several.

    One without labels begins with a space. Lines that turn out not to be quoted stay as they are.
    """
    is_labelled = False
    for number, line in lines:
        is_labelled = is_labelled or bool(LABELLED.match(line))
        if not line.startswith(f'"{PREFIX}' if PREFIX in line else '" '):
            yield number, line
            continue
        taken, quotes, chars = [(number, line)], line.count('"'), len(line)
        while is_labelled and quotes % 2 and chars < MAX_LINE_CHARS and (more := next(lines, None)):
            taken.append(more)
            quotes, chars = quotes + more[1].count('"'), chars + len(more[1])
        quoted = _QUOTED.fullmatch("".join(line for _, line in taken))
        yield from [(number, quoted[1].replace('""', '"'))] if quoted else taken


def line_record(line: str) -> dict[str, Any]:
    """The fields of a line of plain text.

    >>> line_record("__label__物流 __label__投诉 快递 太 慢")
    {'text': '快递 太 慢', 'label': ['物流', '投诉']}
    """
    if line.startswith(f'"{PREFIX}'):
        raise InputError(
            "a quote is not closed at the end of its text: double those inside it", "open_quote"
        )
    line = _COMMENT.split(line, 1)[0]
    labels = _LABEL.findall(line) if PREFIX in line else None
    if not labels:
        return {"text": line.strip()}
    if not (text := _LABEL.sub("", line).strip()):
        raise InputError(f"the line has no text: put a space after each {PREFIX} word")
    is_single = len(labels) == 1 and is_plain(labels[0])
    return {"text": text, "label": labels[0] if is_single else labels}
