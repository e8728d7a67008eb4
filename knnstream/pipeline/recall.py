"""Gives each label that came with only an id the text of that id's latest message."""

from collections.abc import Container, Iterable, Iterator, Sequence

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


def recall_for_import(
    messages: Iterable[Message], memory: TextMemory, examples: Container[str]
) -> Iterator[Message]:
    """Fill in the texts that neither the examples nor earlier rows have. It changes nothing."""
    earlier: set[str] = set()
    for message in messages:
        if (event := message.teaching) is not None:
            needs_text = isinstance(event, Relabel) and event.id not in examples
            if needs_text and event.id not in earlier and (found := memory.recall([event.id])):
                message = with_text(message, found[event.id])
            earlier.add(event.id)
        yield message


def with_text(label: Message, document: Document) -> Message:
    """A label by id, turned into the whole example. It still asks for no result."""
    assert isinstance(label.teaching, Relabel)
    example = Learn(document.id, document.text, label.teaching.labels, document.title)
    return replace(label, teaching=example)
