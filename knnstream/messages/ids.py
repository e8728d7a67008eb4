"""The id of a message: read from its field, or derived from its text."""

import hashlib
from typing import Any

from knnstream.errors import InputError
from knnstream.limits import MAX_ID_CHARS
from knnstream.messages.message import BadMessage
from knnstream.messages.numerals import Number, respell, spell_number
from knnstream.messages.paths import find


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
            respell(value)  # It refuses "1.23457E+17", which many different ids round to.
    except InputError as error:
        raise BadMessage("bad_field", f"{field!r}: {error}") from None
    if len(value) > MAX_ID_CHARS:
        raise BadMessage("bad_field", f"{field!r} is longer than {MAX_ID_CHARS} characters")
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
