"""Check the examples that a program gives the library, before any of them is learned."""

import logging
from collections.abc import Iterable
from typing import Any

from knnstream.events import Document, Learn
from knnstream.messages.arguments import labels_of
from knnstream.model.model import Model
from knnstream.model.reused_ids import is_edit

log = logging.getLogger("knnstream.classifier")


def checked_examples(model: Model, examples: Iterable[tuple[Document, Any]]) -> list[Learn]:
    """An event for each document and its label. Raises InputError if one cannot be learned."""
    events, pending, taken = [], set[str](), []
    latest: dict[str, Learn] = {}
    for document, label in examples:
        labels = labels_of(label, model.settings.separator)
        event = Learn(document.id, document.text, labels, document.title)
        model.check(event, pending)
        pending.update(labels)
        earlier = latest.get(event.id) or model.examples.get(event.id)
        if earlier and not is_edit(earlier, event):
            taken.append(event.id)
        latest[event.id] = event
        events.append(event)
    if taken:
        log.warning(
            "%d of the ids, such as %r, belong to examples with unrelated texts, which "
            "are replaced: to keep both, prefix the ids or omit them",
            len(taken),
            taken[0],
        )
    return events
