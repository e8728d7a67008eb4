"""Hand the messages that are most worth labelling to several people, and teach their labels."""

import secrets
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from knnstream.errors import InputError
from knnstream.events import Document, Learn, Origin, SpotCheck
from knnstream.labels import clean_labels
from knnstream.pipeline import Pipeline
from knnstream.review.backlog import Backlog
from knnstream.review.batch import items_of
from knnstream.review.items import ReviewItem
from knnstream.review.pool import Entry, is_settled
from knnstream.state.steps import finish

CAPACITY = 20_000  # Messages. A long one counts as several.
LEASE_SECONDS = 300
MAX_TAKEN = 100  # Messages that one person can hold.
UNDO_STEPS = 50
_COMPARED = 20  # A new message is to be unlike this many of those that people hold.
_PEOPLE = 200  # Of more, those who have been away longest are dropped.


class _Action(NamedTuple):
    entry: Entry
    token: str  # Of the label in the model's log of changes. It is empty for a skip.


@dataclass
class _Person:
    seen_at: float = 0.0
    held: dict[str, Entry] = field(default_factory=dict)  # By id, in the order to show them.
    skipped: set[int] = field(default_factory=set)  # The entries' keys.
    actions: deque[_Action] = field(default_factory=lambda: deque(maxlen=UNDO_STEPS))


class ReviewQueue:
    """Use it only on the thread that owns the pipeline's model. No call holds that thread long.

    `who` is any string that tells one person from another. What someone was handed is theirs
    until they have been away for `LEASE_SECONDS`, and after that until someone else is handed it.

    >>> from knnstream.model.model import Model
    >>> from knnstream.state.replica import Replica
    >>> queue = ReviewQueue(Pipeline(Replica.scratch(Model())))
    >>> queue.add([Document("1", "退款什么时候到账"), Document("2", "退款什么时候到账！")])
    >>> [item.id for item in queue.take("first")], queue.take("second")
    (['1'], [])
    >>> queue.label("first", "1", ["售后/退款"])
    >>> len(queue)
    0
    """

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        capacity: int = CAPACITY,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._replica, self._capacity, self._clock = pipeline.replica, capacity, clock
        self._pipeline = pipeline
        self._last_forget: tuple[str, int] | None = None
        self.clear()

    def __len__(self) -> int:
        """How many messages wait. Repeats count until `work` has come to them."""
        return len(self._backlog)

    def clear(self) -> None:
        self._backlog = Backlog(self._capacity)
        self._people: OrderedDict[str, _Person] = OrderedDict()

    def add(self, documents: Iterable[Document]) -> None:
        """Add messages, which push out the oldest. Of more than it holds, it takes a sample."""
        self._backlog.add(documents)

    def work(self) -> bool:
        """Drop forgotten texts and rank a few others. Return whether there is more to do."""
        self._drop_forgotten()
        return self._backlog.work(self._replica.model)

    def take(self, who: str, count: int = 1) -> list[ReviewItem]:
        """The messages that this person should label next: those they hold, then new ones."""
        if not 0 < count <= MAX_TAKEN:
            raise InputError(f"from 1 to {MAX_TAKEN} messages can be taken at once")
        self._drop_forgotten()
        model, person = self._replica.model, self._person(who)
        wanted = self._backlog.pool.assess(model, list(person.held.values()))
        person.held = {each.document.id: each for each in wanted}
        if len(person.held) < count:
            for entry in self._choose(person, count - len(person.held)):
                self._hand(person, entry)
        return items_of(model, list(person.held.values())[:count])

    def label(self, who: str, id: str, labels: Sequence[str], by: str = "") -> None:
        """Teach a message that this person holds. `by` is their name, if they have given one."""
        self._replica.catch_up()
        model, (person, entry) = self._replica.model, self._held(who, id)
        document, names = entry.document, clean_labels(labels, model.settings.separator)
        origin = Origin(
            token=secrets.token_hex(8),
            by=by,
            via="review",
            drawn="random" if entry.is_reserved else "doubt",
        )
        checks = []
        if entry.is_reserved and model.examples:
            best = model.tag([document])[0].candidates[:1]
            right = any(each.label in map(model.resolve, names) for each in best)
            checks.append(SpotCheck(id, right))
        event = Learn(id, document.text, names, document.title, origin=origin)
        self._pipeline.teach([event], checks)
        self._backlog.pool.remove(person.held.pop(id))
        person.actions.append(_Action(entry, origin.token))

    def skip(self, who: str, id: str) -> None:
        """Leave a message to the others."""
        person, entry = self._held(who, id)
        del person.held[id]
        if len(person.skipped) > 2 * self._capacity:
            person.skipped &= {each.key for each in self._backlog.pool}
        person.skipped.add(entry.key)
        person.actions.append(_Action(entry, ""))

    def can_undo(self, who: str) -> bool:
        return who in self._people and bool(self._people[who].actions)

    def undo(self, who: str) -> ReviewItem:
        """Take back this person's last label or skip, and put its message first again."""
        self._replica.catch_up()
        self._drop_forgotten()
        model, person = self._replica.model, self._person(who)
        if not person.actions:
            raise InputError("there is nothing to undo", "nothing_to_undo")
        entry, token = person.actions[-1]
        if self._was_overtaken(person.actions[-1]):
            person.actions.pop()
            raise InputError(
                f"message {entry.document.id!r} has been dealt with by someone else",
                "changed_since",
            )
        finish(self._pipeline.undoing(token))
        person.actions.pop()
        person.skipped.discard(entry.key)
        self._backlog.put_back(model, entry)
        self._hand(person, entry)
        person.held = {entry.document.id: entry} | person.held
        return items_of(model, [entry])[0]

    def _was_overtaken(self, action: _Action) -> bool:
        model, (entry, token) = self._replica.model, action
        if not token:
            return entry in self._leased() or not self._backlog.pool.assess(model, [entry])
        if change := model.changes.by_token.get(token):
            return not model.changes.is_latest(change, entry.document.id)
        # An earlier attempt may have gone through, and only its reply was lost.
        return is_settled(model, entry.document)

    def _person(self, who: str) -> _Person:
        person = self._people.setdefault(who, _Person())
        self._people.move_to_end(who)
        person.seen_at = self._clock()
        if len(self._people) > _PEOPLE:
            self._people.popitem(last=False)
        return person

    def _held(self, who: str, id: str) -> tuple[_Person, Entry]:
        self._drop_forgotten()
        person = self._person(who)
        if id not in person.held:
            raise InputError(f"message {id!r} is no longer waiting for your label", "not_waiting")
        return person, person.held[id]

    def _leased(self) -> list[Entry]:
        since = self._clock() - LEASE_SECONDS
        present = [each for each in self._people.values() if each.seen_at > since]
        return [entry for person in present for entry in person.held.values()]

    def _choose(self, person: _Person, count: int) -> list[Entry]:
        leased = self._leased()
        barred = person.skipped.union(each.key for each in leased)
        return self._backlog.choose(self._replica.model, count, barred, leased[-_COMPARED:])

    def _hand(self, person: _Person, entry: Entry) -> None:
        id = entry.document.id
        for other in self._people.values():
            if id in other.held and other.held[id].key == entry.key:
                del other.held[id]
        person.held.setdefault(id, entry)

    def _drop_forgotten(self) -> None:
        times = self._replica.model.forgotten.times
        latest = next(reversed(times.items()), None)
        if latest == self._last_forget:
            return
        self._last_forget = latest
        self._backlog.drop(times)
        for person in self._people.values():
            person.held = {id: entry for id, entry in person.held.items() if id not in times}
            kept = (each for each in person.actions if each.entry.document.id not in times)
            person.actions = deque(kept, UNDO_STEPS)
