"""Gives each label that came with only an id the text of that id's latest message."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from knnstream.events import Document, Event, Learn, Relabel
from knnstream.messages.message import Message, erases_text
from knnstream.state.text_memory import TextChanges, TextMemory


def recall_texts(
    messages: Sequence[Message], memory: TextMemory, is_late_copy: Callable[[Event], bool]
) -> tuple[list[Message], TextChanges]:
    """Return the messages with the texts filled in, and what the memory should note of them."""
    wanted = {m.teaching.id for m in messages if isinstance(m.teaching, Relabel)}
    recalled = memory.recall(wanted) if wanted else {}
    changes: dict[str, Document | None] = {}
    completed = []
    for message in messages:
        document, event = message.document, message.teaching
        if isinstance(event, Relabel):
            if (found := changes.get(event.id, recalled.get(event.id))) is not None:
                message = replace(message, teaching=whole_example(event, found))
        elif event is not None and is_late_copy(event):
            pass  # A forgotten text is not remembered again.
        elif document is not None:
            changes.pop(document.id, None)  # so that it moves to the end
            changes[document.id] = document
        elif event is not None and (isinstance(event, Learn) or erases_text(event)):
            changes[event.id] = None
        completed.append(message)
    return completed, changes


def recall_for_import(messages: Iterable[Message], memory: TextMemory) -> Iterator[Message]:
    """Fill in the texts that no earlier row has. It changes nothing.

    A recent text is newer than an example with its id, and may displace it, as in a stream.
    """
    earlier: set[str] = set()
    for message in messages:
        if (event := message.teaching) is not None:
            is_first = event.id not in earlier
            if is_first and isinstance(event, Relabel) and (found := memory.recall([event.id])):
                example = replace(whole_example(event, found[event.id]), keeps_unrelated=True)
                message = replace(message, teaching=example)
            earlier.add(event.id)
        yield message


def whole_example(label: Relabel, document: Document, sent_at: int = 0) -> Learn:
    """A label by id joined to its text. `sent_at` is the text's time, so a later forget holds."""
    id, text, title = document.id, document.text, document.title
    return Learn(id, text, label.labels, title, sent_at, origin=label.origin, answers=label.answers)
