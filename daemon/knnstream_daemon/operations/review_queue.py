"""The review queue of a state: it hands messages to several people, and teaches their labels.

The texts and the hand-outs are in the store, and each process ranks the texts for itself.
"""

import hashlib
import heapq
import itertools
import secrets
import time
from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping, Sequence, Set
from operator import attrgetter, itemgetter
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import FIRST, Document, Learn, Origin, Selection, SpotCheck, with_labels
from knnstream.labels import clean_labels
from knnstream.model.model import Model
from knnstream.review import pool
from knnstream.review.pool import Entry, Kind, Pool, assess, id_of, name_of
from knnstream.review.ranking import Ranking, ReviewItem, choose, typical
from knnstream.state.steps import finish
from knnstream.state.text_memory import room_taken
from knnstream_daemon.operations.live import LivePipeline
from knnstream_daemon.stores.review import Handout, Handouts

Item = TypeVar("Item", Document, Entry)

LEASE_SECONDS = 300
MAX_TAKEN = 100  # Messages that one person can hold.
MAX_HANDOUTS = 5000  # Skips included. Of more, the oldest lapse.
_COMPARED = 20  # A new message is to be unlike this many of those that people hold.
# A step reads this many characters, and counts each text as so many longer than it is.
_STEP_CHARS, _TEXT_OVERHEAD = 3000, 80
_SHORTLIST, _SHORTLIST_EACH = 16, 4  # Entries that are assessed anew for a choice.
_TRIES = 20
# Taking in other servers' traffic reads all names, so it waits a second for every so many.
_NAMES_A_SECOND = 1000
_STALE_SHARE = 0.02  # Once this much of the model is new, all entries are assessed again.
_REST_SECONDS_EACH = 0.001  # For each entry, between two such rounds that nobody waits for.

Answers = Mapping[str, Sequence[str]]  # The labels for further questions.
LeftOut = Literal["repeat", "example", "forgotten", "no_words", "no_room"]


class Backlog:
    """A pool that follows the store and the model, and is kept ranked in short steps."""

    def __init__(self, pipeline: LivePipeline, capacity: int) -> None:
        self.pool = Pool(capacity)
        self._pipeline, self._store = pipeline, pipeline.store.review
        self._arrivals: dict[Kind, deque[Document]] = {
            "upload": deque(),
            "example": deque(),
            "traffic": deque(maxlen=capacity),
        }
        self._offered: deque[Document] = deque(maxlen=capacity)  # Traffic that is to be stored.
        self._unsaved: list[Document] = []
        self._stored: set[str] = set()  # The names in the store that have been taken in.
        self._spent: list[str] = []  # Those to delete there.
        self._stale: deque[Entry] = deque()
        self._revisions: tuple[str, ...] = ()  # Of the store, when it was last followed.
        self._erasures: object = None  # Of the model, likewise.
        # By question: the latest example that has been looked at, and the splits of that time.
        self._followed: dict[str, tuple[Learn | None, Sequence[object]]] = {}
        self._ranked_at = 0  # The model's version when the last round began.
        self._has_grown = False  # Then what is common in the pool has changed.
        self._rests_until = self._loaded_at = 0.0
        self._typical: list[Entry] = []
        # When those were found: the generation of the term vectors, and how many examples there
        # would be once all were labelled. And how many messages have come since.
        self._generation, self._expected, self._admitted = -1, 0, 0

    def __len__(self) -> int:
        """How many messages wait. Repeats count until `work` has come to them."""
        ranked = self.pool.sizes["traffic"] + self.pool.sizes["upload"]
        lines = self._offered, self._arrivals["traffic"], self._arrivals["upload"]
        return ranked + sum(map(len, lines))

    def add(self, documents: Iterable[Document], may_store: bool) -> None:
        """Add messages of the traffic, which push out the oldest of it."""
        (self._offered if may_store else self._arrivals["traffic"]).extend(documents)

    def upload(self, waiting: deque[Document]) -> list[tuple[str, LeftOut]]:
        """Store one step of a file's messages. Return the ids of those left out, and why."""
        model, documents = self._pipeline.model, _one_step(waiting, times=4)
        allowed = set(self._pipeline.upload(documents))
        entries = [Entry.of(model, each, "upload") for each in documents]
        wanted, room = assess(model, entries), pool.MAX_UPLOADED - self.pool.places["upload"]
        new: dict[int, Entry] = {}
        left_out: list[tuple[str, LeftOut]] = []
        for entry in entries:
            document, held = entry.document, new.get(entry.key) or self.pool.get(entry.key)
            if document not in allowed:
                left_out.append((document.id, "forgotten"))
            elif not entry.words:
                left_out.append((document.id, "no_words"))
            elif entry not in wanted:
                left_out.append((document.id, "example"))
            elif held and held.kind != "traffic":
                left_out.append((document.id, "repeat"))
            elif room_taken(document) > room:
                left_out.append((document.id, "no_room"))
            else:
                new[entry.key], room = entry, room - room_taken(document)
        self._save("upload", [each.document for each in new.values()])
        self._admit(new.values())
        return left_out

    def find(self, name: str, key: int) -> Document | None:
        """The message with this name, if this process or the store has its text."""
        id = id_of(name)
        others = self._pipeline.model.all_examples().get(id), self.pool.get(key)
        found = itertools.chain(
            (each.document for each in others if each),
            (each for each in self._arrivals["traffic"] if each.id == id),
            self._store.read("upload", [name]),
            self._pipeline.store.recent.recall([id]).values(),
        )
        return next((each for each in found if name_of(each) == name), None)

    def clear(self) -> None:
        self._store.erase(lambda name: True)
        self._drop(lambda document, kind: kind != "example")
        self._unsaved = []

    def sync(self, everything: bool = False) -> None:
        """Store what is new here, and take in what has happened elsewhere.

        Traffic is stored once it has proved to be no repeat, or with `everything` at once.
        """
        model = self._pipeline.model
        self._follow_examples()
        unsaved, self._unsaved = [*self._unsaved, *(self._offered if everything else ())], []
        self._save("traffic", [each for each in unsaved if each.id not in model.forget_times])
        if spent := self._stored.intersection(self._spent):
            # An undo may have put one back since it was seen to be labelled.
            self._store.delete(spent - {each.name for each in self._store.handouts.read().latest})
            self._stored -= spent
        self._spent = []
        revisions, rest = self._store.revisions(), len(self._stored) // _NAMES_A_SECOND
        is_due = revisions != self._revisions and time.monotonic() >= self._loaded_at + rest
        if is_due or revisions[1:] != self._revisions[1:]:
            self._load(self._store.names())
            self._revisions, self._loaded_at = revisions, time.monotonic()
        if time.monotonic() > self._rests_until:  # Those taught under other ids must not count.
            self._begin_round()

    def work(self) -> bool:
        """Take one step, which needs no store, and return whether another is due."""
        model = self._pipeline.model
        if lines := self._lines():
            kind, line = lines[0]
            new = self._admit(Entry.of(model, d, kind) for d in _one_step(line))
            if line is self._offered:
                self._unsaved += [each.document for each in new]
        else:
            self._rate([each for each in _one_step(self._stale) if each in self.pool])
        return bool(self._lines() or self._stale)

    def choose(
        self, turns: range, barred: Set[int], ahead: Sequence[Entry], only_random: bool
    ) -> list[Entry]:
        """An entry for each turn, of those ranked so far, but none with a `barred` key."""
        self._begin_round(self._has_grown)
        size = _SHORTLIST + _SHORTLIST_EACH * len(turns)

        def front(part: Iterable[Entry], by: str, pick: Any = heapq.nsmallest) -> list[Entry]:
            return [
                e for e in pick(size + len(barred), part, attrgetter(by)) if e.key not in barred
            ]

        for _ in range(_TRIES):
            best = front(self.pool.reserve, "key")[:size]
            first = [] if only_random else self._typical_ones(barred)[:size]
            if not only_random:
                best += front(self.pool.machines, "lead")[:size]
                worthiest = front(self.pool.others, "worth", heapq.nlargest)[:size]
                best += dict.fromkeys(first + worthiest)
            shortlist = self._rate(best)
            if len(shortlist) >= len(turns) or (shortlist == best and not self._lines()):
                break
            self.work()  # Many were taught meanwhile, or are yet to be ranked.
        return list(choose(self._pipeline.model, self.pool, shortlist, turns, ahead, first))

    def is_typical(self, key: int) -> bool:
        return any(each.key == key for each in self._typical)

    def _typical_ones(self, barred: Container[int]) -> list[Entry]:
        """Finding them takes a moment, so it is done again only after a large change."""
        model = self._pipeline.model
        examples, generation = len(model.examples), model.traffic.generation
        unplanned = abs(examples + len(self._typical) - self._expected)
        has_changed = unplanned > 2 + examples / 4 or self._admitted > self.pool.sizes.total() / 2
        if has_changed or generation != self._generation:
            self._typical = finish(typical(model, self.pool, is_quick=True))
            self._generation, self._admitted = generation, 0
            self._expected = examples + len(self._typical)
        return [each for each in self._typical if each in self.pool and each.key not in barred]

    @property
    def unranked(self) -> int:
        return sum(len(line) for _, line in self._lines())

    def _lines(self) -> list[tuple[Kind, deque[Document]]]:
        """The messages that are yet to be ranked."""
        lines = [*self._arrivals.items()]
        lines.append(("traffic", self._offered))
        return [(kind, line) for kind, line in lines if line]

    def _save(self, kind: Kind, documents: Sequence[Document]) -> None:
        self._stored.update(self._store.write(kind, documents))

    def _load(self, names: dict[str, Kind]) -> None:
        if gone := self._stored - names.keys():
            ids = {*map(id_of, gone)}  # Quicker to test than a name.
            self._drop(lambda it, kind: it.id in ids and kind != "example" and name_of(it) in gone)
        for kind, line in self._arrivals.items():
            new = (name for name in names if names[name] == kind and name not in self._stored)
            line.extend(self._store.read(kind, new))
        self._stored = set(names)

    def _follow_examples(self) -> None:
        replica, entry_of = self._pipeline.replica, self.pool.by_document.get
        new = [each for own in replica.model.by_question.values() for each in self._new(own)]
        erasures = replica.reloads, replica.last_erasure
        if erasures != self._erasures or len(new) > self.pool.sizes.total():
            self._drop(self._is_done)
        else:
            for entry in filter(None, (entry_of(each.document) for each in new)):
                if self._is_done(entry.document, entry.kind):
                    self._remove(entry)
        if labelled := [each.document for each in new if each.origin.source == "machine"]:
            line = self._arrivals["example"]
            known = {*line}
            line += (
                d for d in labelled if d not in known and entry_of(d) not in self.pool.machines
            )
        self._erasures = erasures
        self._typical = [each for each in self._typical if each in self.pool]

    def _new(self, model: Model) -> list[Learn]:
        """Examples are in the order of their teaching, so mostly only the end needs a look."""
        examples = model.taxonomy.examples.values()
        last, splits = self._followed.get(model.question, (None, []))
        if model.splits != splits:  # A split changes examples where they stand.
            last = None
        self._followed[model.question] = next(reversed(examples), None), model.splits
        return [*itertools.takewhile(lambda each: each is not last, reversed(examples))]

    def _is_done(self, document: Document, kind: Kind) -> bool:
        """A quick test, unlike `assess`, which also knows an example under another id."""
        model = self._pipeline.model
        if any(examples := [pool.stored(own, document) for own in model.by_question.values()]):
            is_by_people = all(each and each.origin.source == "person" for each in examples)
            return is_by_people or pool.was_reviewed(model, document)
        return kind == "example" or document.id in model.forget_times

    def _drop(self, is_due: Callable[[Document, Kind], bool]) -> None:
        for kind, line in self._lines():
            waiting = [*line]
            line.clear()
            for document in waiting:
                if is_due(document, kind):
                    self._spent.append(name_of(document))
                else:
                    line.append(document)
        for entry in [each for each in self.pool if is_due(each.document, each.kind)]:
            self._remove(entry)
        self._stale = deque(each for each in self._stale if each in self.pool)

    def _remove(self, entry: Entry) -> None:
        self.pool.remove(entry)
        self._spent.append(name_of(entry.document))

    def _begin_round(self, is_due: bool = False) -> None:
        """Have all entries assessed again, if that is due or the model has changed enough."""
        model = self._pipeline.model
        enough = _STALE_SHARE * len(model.examples)
        if not self._stale and (is_due or abs(model.version - self._ranked_at) > enough):
            self._stale, self._ranked_at, self._has_grown = deque(self.pool), model.version, False
            self._rests_until = time.monotonic() + _REST_SECONDS_EACH * len(self._stale)

    def _admit(self, entries: Iterable[Entry]) -> list[Entry]:
        new = [each for each in entries if self.pool.admit(each)]
        self._has_grown |= bool(new)
        self._admitted += len(new)
        return self._rate([each for each in new if each in self.pool])

    def _rate(self, entries: Sequence[Entry]) -> list[Entry]:
        """Bring the entries' worth up to date, and return those that still need a person."""
        model = self._pipeline.model
        outdated = [each for each in entries if each.version != model.version]
        for entry in set(outdated).difference(assess(model, outdated)):
            self._remove(entry)
        if wanted := [each for each in entries if each in self.pool]:
            worth = Ranking(model, self.pool, wanted).worth().tolist()
            for entry, value in zip(wanted, worth, strict=True):
                entry.worth = value
        return wanted


def _one_step(waiting: deque[Item], times: int = 1) -> list[Item]:
    taken, chars = [], 0
    while waiting and chars < times * _STEP_CHARS:
        taken.append(item := waiting.popleft())
        chars += len((item.document if isinstance(item, Entry) else item).text) + _TEXT_OVERHEAD
    return taken


class Reviewer(NamedTuple):
    """`who` tells one person from another. Each of their windows is handed other messages."""

    who: str
    window: str = ""
    name: str = ""  # For the origin of their labels.

    @property
    def mark(self) -> str:
        """How the tokens of this person's hand-outs begin. The window's own mark follows."""
        return _short_hash(self.who)

    @property
    def window_mark(self) -> str:
        return self.mark + _short_hash(self.window)


def _short_hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=5).hexdigest()


class Progress(NamedTuple):
    to_check: int  # Examples with a machine's label.
    labelled: int  # By this person, as far as the log of changes goes back.
    skipped: int  # Messages that this person has skipped, and that still wait.
    last_action: str  # The token of this window's latest label or skip, if it can be undone.


class ReviewQueue:
    """Use it only on the thread that owns the pipeline. No call holds that thread long.

    What someone was handed is theirs until they have been away for `LEASE_SECONDS`, and after that
    until someone else is handed it.
    """

    def __init__(
        self,
        pipeline: LivePipeline,
        *,
        capacity: int = pool.MAX_TRAFFIC,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.backlog = Backlog(pipeline, capacity)
        self._pipeline, self._clock = pipeline, clock
        self._handouts = pipeline.store.review.handouts
        # The texts that people hold, by token. New traffic may push them out of the backlog.
        self._texts: dict[str, Document] = {}

    def sync(self, everything: bool = False) -> None:
        self.backlog.sync(everything)
        held = {each.token for each in self._handouts.read().latest if not each.is_skipped}
        forgotten = self._pipeline.model.forget_times
        self._texts = {t: d for t, d in self._texts.items() if t in held and d.id not in forgotten}

    def missing_ids(self, reviewer: Reviewer, token: str) -> list[str]:
        """Of the messages that they hold or name, those whose text only Kafka may still have."""
        named = [each for each in self._skips(reviewer) if each.token == token]
        return [id_of(each.name) for each in self._held(reviewer) + named if not self._text(each)]

    def take(
        self, reviewer: Reviewer, count: int = 1, only_random: bool = False
    ) -> list[ReviewItem]:
        """The messages to label next: those that the reviewer holds, then new ones."""
        if not 0 < count <= MAX_TAKEN:
            raise InputError(f"from 1 to {MAX_TAKEN} messages can be taken at once")
        self.sync()
        dealt = self._handouts.change(lambda old: self._dealt(old, reviewer, count, only_random))
        model, held = self._pipeline.model, self._held(reviewer, dealt)[:count]
        return [ReviewItem.of(model, self._texts[h.token], h.is_random, h.token) for h in held]

    def label(
        self,
        reviewer: Reviewer,
        id: str,
        labels: Sequence[str],
        token: str = "",
        answers: Answers | None = None,
    ) -> None:
        """Teach a message that the reviewer holds. With its `token`, a retry changes nothing."""
        model = self._pipeline.model
        given = {name: own for name, own in {FIRST: labels, **(answers or {})}.items() if own}
        names = {name: clean_labels(own, model.settings.separator) for name, own in given.items()}
        truths = {name: {*map(model.of(name).resolve, own)} for name, own in names.items()}
        examples = {name: own.examples.get(id) for name, own in model.by_question.items()}
        taught = {
            name: {*x.labels} for name, x in examples.items() if x and x.origin.token == token
        }
        if taught and taught == truths:
            return
        handout, document = self._named(reviewer, id, token)
        earlier = filter(None, (pool.stored(model.of(name), document) for name in names))
        if any(x.origin.source == "person" and x.origin.at > 1000 * handout.at for x in earlier):
            raise InputError("someone else has dealt with that message since", "changed_since")
        checks = []
        for name, truth in truths.items() if handout.is_random else ():
            best = ReviewItem.of(model.of(name), document, random=True).candidates[:1]
            checks.append(SpotCheck(id, any(each.label in truth for each in best), question=name))
        drawn: Literal["", "random", "doubt"] = "random" if handout.is_random else "doubt"
        if self.backlog.is_typical(handout.key):  # It was not picked by the model's answer.
            drawn = ""
        origin = Origin(token=handout.token, by=reviewer.name, drawn=drawn, via="review")
        event = Learn(id, document.text, (), document.title, origin=origin)
        self._pipeline.teach([with_labels(event, names)], checks)
        self._replace(lambda each: each.token == handout.token)
        self.sync()

    def label_many(self, documents: Sequence[Document], labels: Sequence[str], by: Origin) -> int:
        """Teach those of these messages that still need a label, as one change. Return how many."""
        model = self._pipeline.model
        names = clean_labels(labels, model.settings.separator)
        if not documents:
            raise InputError("no message was chosen", "none_chosen")
        waiting = assess(model, [Entry.of(model, each, "upload") for each in documents])
        if not waiting:
            raise InputError("the messages have been taught or forgotten", "members_gone")
        origin, texts = replace(by, via="review"), [e.document for e in waiting]
        self._pipeline.teach([Learn(d.id, d.text, names, d.title, origin=origin) for d in texts])
        self.sync()
        return len(texts)

    def skip(self, reviewer: Reviewer, id: str, token: str = "") -> None:
        """Leave a message to the others."""
        if not any(each.token == token for each in self._skips(reviewer)):
            handout, _ = self._named(reviewer, id, token)
            skipped = replace(handout, is_skipped=True, at=self._clock())
            self._replace(lambda each: each.token == handout.token, last=[skipped])

    def unskip(self, reviewer: Reviewer) -> None:
        """Let all that this person has skipped come to them again."""
        self._replace(lambda each: each.is_skipped and each.token.startswith(reviewer.mark))

    def progress(self, reviewer: Reviewer) -> Progress:
        mark, window, skips = reviewer.mark, reviewer.window_mark, self._skips(reviewer)
        logs = (own.changes.section("console") for own in self._pipeline.model.by_question.values())
        labels = {
            each.id: each for log in logs for each in log if each.id.startswith(mark)
        }.values()
        actions = [(each.at / 1000, each.id) for each in labels] + [(s.at, s.token) for s in skips]
        own = sorted((each for each in actions if each[1].startswith(window)), key=itemgetter(0))
        waiting = sum(self.backlog.pool.get(each.key) is not None for each in skips)
        machines = self.backlog.pool.sizes["example"]
        return Progress(machines, len(labels), waiting, own[-1][1] if own else "")

    def undo(self, reviewer: Reviewer, token: str) -> None:
        """Take back this label or skip of the reviewer's, and hand them its message first."""
        model = self._pipeline.model
        skip = next((each for each in self._skips(reviewer) if each.token == token), None)
        if skip:
            self._replace(lambda each: each.token == token)
            others = self._leased(self._handouts.read().latest)
            document = None if any(each.key == skip.key for each in others) else self._waiting(skip)
            is_random = skip.is_random
        elif token.startswith(reviewer.mark) and (
            changes := model.changes_named(Selection((token,)))
        ):
            models, ids = model.by_question.values(), changes[0].before
            examples = filter(None, (each.examples.get(id) for each in models for id in ids))
            own = next((each for each in examples if each.origin.token == token), None)
            by = Origin(by=reviewer.name, via="review")
            finish(self._pipeline.undoing(Selection((token,)), by))
            document = own.document if own else None
            is_random = own is not None and own.origin.drawn == "random"
        else:
            raise InputError("there is nothing to undo", "nothing_to_undo")
        if document is None:
            raise InputError("someone else has dealt with that message since", "changed_since")
        key = Entry.of(self._pipeline.model, document, "upload").key
        again = self._hand(reviewer, document, key, is_random)
        self._replace(lambda each: each.key == key and not each.is_skipped, first=[again])

    def _dealt(self, old: Handouts, reviewer: Reviewer, count: int, only_random: bool) -> Handouts:
        """The hand-outs, once the reviewer's are renewed and made up to `count`."""
        held = self._held(reviewer, old)
        others = [each for each in old.latest if each not in held]
        kept = [
            each for each in held if (each.is_random or not only_random) and self._waiting(each)
        ]
        leased, chosen = self._leased(others), []
        if turns := range(old.turn, old.turn + count - len(kept)):
            barred = {each.key for each in (*kept, *self._skips(reviewer, old))}
            barred |= {each.key for each in leased if not each.token.startswith(reviewer.mark)}
            ahead = [*filter(None, (self.backlog.pool.get(each.key) for each in leased + kept))]
            all_barred = barred.union(each.key for each in leased)
            chosen = self.backlog.choose(turns, all_barred, ahead[-_COMPARED:], only_random)
            if not (chosen or kept):  # Another window of theirs may hold one, and be closed.
                chosen = self.backlog.choose(turns, barred, [], only_random)
        taken = {each.key for each in chosen}
        others = [e for e in others if e.is_skipped or e.key not in taken or e in leased]
        renewed = [replace(each, at=self._clock()) for each in kept]
        new = [self._hand(reviewer, e.document, e.key, e.is_reserved) for e in chosen]
        return Handouts(old.turn + len(new), (*others, *renewed, *new)[-MAX_HANDOUTS:])

    def _hand(self, reviewer: Reviewer, document: Document, key: int, is_random: bool) -> Handout:
        token = reviewer.window_mark + secrets.token_hex(5)
        self._texts[token] = document
        return Handout(token, name_of(document), key, is_random, self._clock())

    def _replace(
        self,
        is_due: Callable[[Handout], bool],
        first: Sequence[Handout] = (),
        last: Sequence[Handout] = (),
    ) -> None:
        def changed(old: Handouts) -> Handouts:
            return replace(old, latest=(*first, *itertools.filterfalse(is_due, old.latest), *last))

        self._handouts.change(changed)

    def _held(self, reviewer: Reviewer, handouts: Handouts | None = None) -> list[Handout]:
        latest, mark = (handouts or self._handouts.read()).latest, reviewer.window_mark
        return [each for each in latest if each.token.startswith(mark) and not each.is_skipped]

    def _skips(self, reviewer: Reviewer, handouts: Handouts | None = None) -> list[Handout]:
        latest, mark = (handouts or self._handouts.read()).latest, reviewer.mark
        return [each for each in latest if each.token.startswith(mark) and each.is_skipped]

    def _leased(self, handouts: Iterable[Handout]) -> list[Handout]:
        since = self._clock() - LEASE_SECONDS
        return [each for each in handouts if each.at > since and not each.is_skipped]

    def _named(self, reviewer: Reviewer, id: str, token: str) -> tuple[Handout, Document]:
        for handout in self._held(reviewer):
            is_meant = id_of(handout.name) == id and token in ("", handout.token)
            if is_meant and (document := self._waiting(handout)):
                return handout, document
        raise InputError(f"message {id!r} is no longer waiting for your label", "not_waiting")

    def _text(self, handout: Handout) -> Document | None:
        if found := self._texts.get(handout.token) or self.backlog.find(handout.name, handout.key):
            self._texts[handout.token] = found
        return found

    def _waiting(self, handout: Handout) -> Document | None:
        """Its message, unless that has been taught or forgotten meanwhile."""
        model, document = self._pipeline.model, self._text(handout)
        waits = document and assess(model, [Entry.of(model, document, "upload")])
        return document if waits else None
