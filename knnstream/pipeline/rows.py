"""What a table's row teaches, given what the model holds.

A change stream repeats a row's label with every update and every snapshot, and often does not say
what the row held before. So the row is compared with its example.
"""

from typing import TYPE_CHECKING

from knnstream.events import Forget, Learn, Teaching
from knnstream.messages.message import Message, withdrawal

if TYPE_CHECKING:
    from knnstream.model.model import Model


def news_of_row(model: "Model", message: Message) -> Teaching | None:
    """The event that makes the row's example agree with the row, or None if it does."""
    event, example = message.teaching, model.examples.get(message.row_id)
    if isinstance(event, Forget):  # The row has no text, and perhaps never had one.
        return event if model.holds(event.id) else None
    if event is None:
        # A label that came another way was never in the row, so is not missing from it.
        return withdrawal(example.id) if example and example.from_row else None
    source = event if isinstance(event, Learn) else example
    if source is None:
        return event
    labels, overruled = set(map(model.resolve, event.labels)), model.overruled.get(event.id, ())
    if example and (example.text, example.title) == (source.text, source.title):
        # A row goes on repeating its label after that has been corrected another way.
        is_repeat = not message.row_changed and labels == set(map(model.resolve, overruled))
        # If it has come to agree with the correction, its old label must be news again.
        if is_repeat or (labels == set(example.labels) and not overruled):
            return None
    sent_at = event.sent_at if isinstance(event, Learn) else 0
    return Learn(event.id, source.text, event.labels, source.title, sent_at, from_row=True)
