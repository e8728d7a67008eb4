"""What a table's row teaches, given what the model holds.

A change stream repeats a row's label with every update and every snapshot, and often does not say
what the row held before. So the row is compared with its example.
"""

from typing import TYPE_CHECKING

from knnstream.events import Learn, Relabel, Teaching
from knnstream.messages.message import Message, withdrawal

if TYPE_CHECKING:
    from knnstream.model.model import Model


def news_of_row(model: "Model", message: Message) -> Teaching | None:
    """The event that makes the row's example agree with the row, or None if it does."""
    event, example = message.teaching, model.examples.get(message.row_id)
    if not isinstance(event, Learn | Relabel):
        # A label that came another way was never in the row, so is not missing from it.
        return withdrawal(example.id) if example and example.from_row else None
    source = event if isinstance(event, Learn) else example
    if source is None:
        return event
    has_text = example and (example.text, example.title) == (source.text, source.title)
    if example and has_text and set(map(model.resolve, event.labels)) == set(example.labels):
        return None
    sent_at = event.sent_at if isinstance(event, Learn) else 0
    return Learn(event.id, source.text, event.labels, source.title, sent_at, from_row=True)
