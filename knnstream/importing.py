"""Plan a bulk import: what each id should end up as, and in which order to learn it."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import Forget, Learn, Relabel, Teaching
from knnstream.messages import Message

if TYPE_CHECKING:
    from knnstream.model import Model

Change = Literal["added", "relabelled", "replaced", "forgotten", "unchanged"]

# Is told of each message that cannot be taught, and why.
Refuse = Callable[[Message, str], None]


class Import:
    """Gathers the teaching of many messages. Of several labels for one id, the last counts."""

    def __init__(self, messages: Iterable[Message], refuse: Refuse, *, replace_texts: bool) -> None:
        self.unlabelled = 0
        self.repeated = 0
        self._refuse = refuse
        self._replace_texts = replace_texts
        self._latest: dict[str, tuple[Teaching, Message]] = {}
        for message in messages:
            if message.teaching is None:
                self.unlabelled += 1
            else:
                self._add(message.teaching, message)

    def __len__(self) -> int:
        return len(self._latest)

    def shuffled(self) -> list[Message]:
        """One message for each id, with nothing to tag.

        A file sorted by label would teach badly, so the order comes from the content alone.
        """
        ordered = sorted(self._latest.values(), key=lambda latest: _rank(latest[0]))
        return [replace(message, document=None, teaching=event) for event, message in ordered]

    def changes(self, model: Model) -> tuple[list[Teaching], Counter[Change]]:
        """Return the events that would change this model, and how many there are of each kind."""
        events: list[Teaching] = []
        counts: Counter[Change] = Counter()
        pending: set[str] = set()
        for message in self.shuffled():
            event = message.teaching
            assert event
            change = _compare(event, model)
            try:
                if change == "replaced" and not self._replace_texts:
                    raise InputError(_other_text(event.id, "is stored with"))
                if change != "unchanged":
                    model.check(event, pending)
                    events.append(event)
                    pending.update(() if isinstance(event, Forget) else event.labels)
            except InputError as error:
                self._refuse(message, str(error))
            else:
                counts[change] += 1
        return events, counts

    def _add(self, event: Teaching, message: Message) -> None:
        earlier, source = self._latest.get(event.id, (None, message))
        if isinstance(earlier, Learn) and isinstance(event, Relabel):
            event = replace(earlier, labels=event.labels)
        elif isinstance(earlier, Forget) and isinstance(event, Relabel):
            self._refuse(message, f"id {event.id!r} was forgotten: send the text too")
            return
        elif _texts_differ(earlier, event) and not self._replace_texts:
            place = f"stands at {source.partition}:{source.offset} with"
            self._refuse(message, _other_text(event.id, place))
            return
        self.repeated += earlier is not None
        self._latest[event.id] = (event, message)


def _compare(event: Teaching, model: Model) -> Change:
    stored = model.examples.get(event.id)
    if isinstance(event, Forget):
        return "forgotten" if stored or model.is_clustered(event.id) else "unchanged"
    if stored is None:
        return "added"
    if _texts_differ(stored, event):
        return "replaced"
    same = set(map(model.resolve, event.labels)) == set(stored.labels)
    return "unchanged" if same else "relabelled"


def _texts_differ(first: Teaching | None, second: Teaching) -> bool:
    if not (isinstance(first, Learn) and isinstance(second, Learn)):
        return False
    return (first.title.strip(), first.text.strip()) != (second.title.strip(), second.text.strip())


def _other_text(example_id: str, place: str) -> str:
    return (
        f"id {example_id!r} {place} another text: keep the two apart with --id-prefix '{{file}}-', "
        "or let `learn --replace` take the new one"
    )


def _rank(event: Teaching) -> tuple[bool, bytes, str]:
    """Corrections come first, while the examples that they were checked against still exist."""
    content = event.title + event.text if isinstance(event, Learn) else ""
    digest = hashlib.blake2b(content.strip().encode(), digest_size=8).digest()
    return isinstance(event, Learn), digest, event.id
