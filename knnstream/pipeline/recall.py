"""Gives each label that came with only an id the text of that id's latest message."""

from collections.abc import Sequence

from msgspec.structs import replace

from knnstream.events import Document, Forget, Learn, Relabel
from knnstream.messages import Message
from knnstream.text_memory import TextMemory


def recall_texts(messages: Sequence[Message], memory: TextMemory) -> list[Message]:
    """Return the messages with the texts filled in, and bring the memory up to date with them."""
    wanted = {m.teaching.id for m in messages if isinstance(m.teaching, Relabel)}
    recalled = memory.recall(wanted) if wanted else {}
    changes: dict[str, Document | None] = {}
    completed = []
    for message in messages:
        document, event = message.document, message.teaching
        if isinstance(event, Relabel):
            if (found := changes.get(event.id, recalled.get(event.id))) is not None:
                message = with_text(message, found)
        elif document is not None:
            changes.pop(document.id, None)  # so that it moves to the end
            changes[document.id] = document
        elif isinstance(event, Learn | Forget):
            changes[event.id] = None
        completed.append(message)
    if changes:
        memory.update(changes)
    return completed


def with_text(label: Message, document: Document) -> Message:
    """A label by id, turned into the whole example. It still asks for no result."""
    assert isinstance(label.teaching, Relabel)
    example = Learn(document.id, document.text, label.teaching.labels, document.title)
    return replace(label, teaching=example)
