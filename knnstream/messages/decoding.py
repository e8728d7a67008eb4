"""Decode the JSON of one record, within the limit on nesting."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw

from knnstream.limits import MAX_JSON_DEPTH
from knnstream.messages.message import BadMessage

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
