"""What is written for a tagged message: its result, or the whole message with the result added."""

import msgspec

from knnstream.errors import SettingsError
from knnstream.messages.fields import FieldNames, encode_result
from knnstream.messages.message import BadMessage, Message
from knnstream.messages.paths import steps
from knnstream.results import Result

_encode = msgspec.json.Encoder().encode


def encode_output(
    result: Result | msgspec.Raw, message: Message, result_field: str | None
) -> bytes:
    """Return the JSON to write. With a `result_field`, it is the message plus that field.

    Raises BadMessage if the message has a value there, which the result would hide.
    """
    if result_field is None:
        return encode_result(result, message.copied)
    record = message.record or {}
    if record.get(result_field) not in (None, ""):
        raise BadMessage(
            "result_refused",
            f"the message has a field {result_field!r} already: "
            "give messages.result_field a name that no message uses",
        )
    return _encode({**record, result_field: result})


def check_result_field(name: str, fields: FieldNames) -> None:
    """Refuse a name under which the result cannot be added to a message."""
    if "." in name:
        raise SettingsError(f"result_field {name!r} is a path: give a name without dots")
    if name in {steps(path)[0] for path in fields.paths}:
        raise SettingsError(
            f"result_field {name!r} is a field that is read from messages: choose another name"
        )
