"""Asks the teacher in the background, together with the other processes of a state.

1. A doubtful message joins a queue in the store, before its offset is committed. The queue holds
   no text: only a hash of it, and where the message can be read again.
2. A process claims a text, counts a call against the day's budget, and only then calls.
3. It teaches the answer, and only then takes the messages off the queue. If it dies first, its
   claim runs out and another process asks.
"""

import heapq
import logging
import secrets
import time
import zlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

from msgspec import Struct, msgpack
from msgspec.structs import replace

from knnstream import teacher
from knnstream.errors import InputError, KnnstreamError, SettingsError, needs_extra
from knnstream.events import Document, Labels
from knnstream.messages.message import Message
from knnstream.pipeline import Pipeline
from knnstream.results import Result
from knnstream.teacher import DAY_SECONDS, Answers, Choice, Drawn, Unplaced, Usage, text_key
from knnstream_daemon.config.schema import Config
from knnstream_daemon.monitoring.health import Health
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.stores import Store
from knnstream_daemon.stores.outbox import CLAIM_SECONDS
from knnstream_daemon.stores.records import SharedRecord

if TYPE_CHECKING:
    from knnstream_daemon.service.endpoint import Endpoint, TeacherReply

log = logging.getLogger("knnstream")

BACKLOG = 5000  # Messages.
REMEMBERED_UNPLACED = 10_000
MAX_TRIES = 10  # Of one text by one process. The text itself may be what makes calls fail.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1.0, 30.0
LOG_AGAIN_SECONDS = 30.0
_PATIENCE, _WAIT_SECONDS = 3, 0.005  # Of `wait_for`: failures in a row, and between two polls.
_TAUGHT_AT_ONCE = 100  # Copies of one text.


class Waiting(Struct, frozen=True, gc=False, array_like=True):
    id: str
    partition: str
    offset: int


class Inquiry(Struct, frozen=True, gc=False, array_like=True):
    """The messages with one text, and what the model gave the first of them, by question."""

    messages: tuple[Waiting, ...]
    drawn: Drawn
    given: dict[str, str]  # It has only the questions to ask.


class Ledger(Struct, frozen=True):
    """What the processes that ask have to agree on. Times are in seconds since 1970."""

    usage: Usage = Usage()
    calls_per_day: int = 0  # For the console, whose config need not have a teacher.
    claims: dict[bytes, tuple[str, float]] = {}  # Who has each text, and since when.
    failures: int = 0  # In a row.
    paused_until: float = 0.0


class UnplacedTexts(Struct, frozen=True):
    """The latest texts that got no label, and a checksum of the prompt that asked about them."""

    prompt: int = 0
    texts: dict[bytes, bool] = {}


Queue = dict[bytes, Inquiry]


def shared_ledger(store: Store) -> SharedRecord[Ledger]:
    return SharedRecord(store.records, "teacher", Ledger, Ledger())


class Inbox(Protocol):
    """Where the waiting messages are read again. Each kind has a queue of its own."""

    name: str

    def document(self, waiting: Waiting) -> Document | None:
        """None if the message is gone. Raises TryLater."""

    def take_back(self, messages: Sequence[Waiting], question: str) -> bool:
        """Revise their answers to "none of these". It is called again until it returns True."""


class RecentInbox:
    """For messages that came by HTTP or from a file, whose texts the store keeps for a while."""

    name = "recent"

    def __init__(self, config: Config, store: Store) -> None:
        if not config.state.recent_texts:
            raise SettingsError("the teacher needs state.recent_texts, where messages wait for it")
        self._recent = store.recent

    def document(self, waiting: Waiting) -> Document | None:
        return self._recent.recall([waiting.id]).get(waiting.id)

    def take_back(self, messages: Sequence[Waiting], question: str) -> bool:
        return True


class _Answer(NamedTuple):
    document: Document | None
    answers: Answers


class _Call(NamedTuple):
    known: _Answer  # What needed no asking.
    asked: list[str]
    reply: "Future[TeacherReply]"


class Teacher:
    """Call `offer` after each batch, and `poll` in between. Neither waits for a call."""

    def __init__(
        self, config: Config, store: Store, pipeline: Pipeline, metrics: Metrics, inbox: Inbox
    ) -> None:
        self._config, self._policy = config.teacher, config.teacher.policy
        self._endpoint = open_endpoint(config)
        self._store, self._pipeline, self._inbox = store, pipeline, inbox
        self._metrics, self._births = metrics.teacher, metrics.births
        self._ledger = shared_ledger(store)
        self._queue = SharedRecord(store.records, f"teacher-{inbox.name}", Queue, {})
        self._unplaced_texts = SharedRecord(
            store.records, "teacher-unplaced", UnplacedTexts, UnplacedTexts()
        )
        self._name = secrets.token_hex(8)
        self._calls: dict[bytes, _Call] = {}
        self._answers: dict[bytes, _Answer] = {}  # Those whose messages are still in the queue.
        self._tries = Counter[bytes]()
        self._counts = Counter[str]()  # What is yet to be added to the ledger's usage.
        self._quiet_until: dict[str, float] = {}
        self._has_room = True
        self._failures = 0  # Those of the ledger's that this process has met.
        self._day = self.ledger.usage.day  # The day that the counts are of.
        pipeline.discovers = not teacher.has_categories(pipeline.model)
        if pipeline.discovers:
            log.warning("the teacher has no categories to choose from: list model.categories")

    def offer(self, messages: Sequence[Message], results: Sequence[Result | None]) -> list[int]:
        """Queue the messages that it should be asked about, and return their positions."""
        model, draw = self._pipeline.model, self._policy.draw
        models = {
            name: own for name, own in model.by_question.items() if teacher.has_categories(own)
        }
        if not models:
            return []
        drawn: dict[int, dict[str, tuple[Drawn, str]]] = {}
        for at, result in enumerate(results):
            for question, answer in result.by_question().items() if result else ():
                if result and question in models and (why := draw(result.id, answer)):
                    drawn.setdefault(at, {})[question] = why, teacher.given_label(answer)
        self._counts["messages"] += sum(map(bool, results))
        if not (drawn and self._has_room):
            self._metrics.skipped.inc(len(drawn))
            return []
        unplaced, new = self._unplaced(), {}
        for at, doubts in drawn.items():
            message, (why, _) = messages[at], next(iter(doubts.values()))
            given = {
                question: label
                for question, (_, label) in doubts.items()
                if teacher.needs_answer(models[question], message, unplaced)
            }
            if given and message.document:
                waiting = Waiting(message.document.id, message.partition, message.offset)
                new[at] = text_key(message.document), Inquiry((waiting,), why, given)
        return self._enqueue(new) if new else []

    def poll(self) -> None:
        """Teach what has been answered, and begin as many calls as may be under way."""
        pipeline = self._pipeline
        # With categories, only what the teacher finds none for may found a new one.
        pipeline.discovers = not teacher.has_categories(pipeline.model)
        for key, call in list(self._calls.items()):
            if call.reply.done():
                self._note_reply(key, call)
                del self._calls[key]
        if self._answers:
            self._teach_answers()
        queue = self._queue.read()
        ledger, claimed = self._claim(queue)
        if claimed:
            pipeline.replica.catch_up()  # A forget or a label may have come since.
        for key in claimed:
            self._begin(key, queue[key])
        waiting = _size(queue)
        self._has_room = waiting < BACKLOG and len(queue) < self._most_texts(ledger)
        self._metrics.waiting.set(waiting)
        self._metrics.calls_left.set(ledger.usage.calls_left(self._policy.calls_per_day))

    def wait_for(self, messages: Sequence[Message], results: list[Result | None]) -> None:
        """As `offer`, for a command that writes final answers: put those in `results`.

        It gives up on a teacher that is silent or keeps failing, until that answers again.
        """
        asked = {at: doc for at in self.offer(messages, results) if (doc := messages[at].document)}
        keys, waiting, deadline = set(map(text_key, asked.values())), None, 0.0
        self.poll()
        while keys & (queue := self._queue.read()).keys() and self._failures < _PATIENCE:
            if len(queue) != waiting:
                waiting, deadline = len(queue), time.monotonic() + self._config.timeout_seconds
            if time.monotonic() > deadline or not self._most_texts(self.ledger):
                self._failures = _PATIENCE
            time.sleep(_WAIT_SECONDS)
            self.poll()
        model, unplaced = self._pipeline.model, self._unplaced()
        for at, document in asked.items():
            for question, own in model.by_question.items():
                _, labels = teacher.earlier_answer(own, document, unplaced)
                if (result := results[at]) and question in result.by_question():
                    results[at] = teacher.final(result, labels, question)

    def summary(self) -> str:
        usage, waiting = self.ledger.usage, _size(self._queue.read())
        calls = f"{usage.calls:,} of today's {self._policy.calls_per_day:,} calls"
        return f"The teacher has had {calls}. Messages that it has not answered yet: {waiting:,}."

    def close(self) -> None:
        """Give up the calls under way, so that another process need not wait for their claims."""
        self._calls, self._answers = {}, {}
        with suppress(KnnstreamError):
            self._claim({})

    @property
    def ledger(self) -> Ledger:
        ledger = self._ledger.read()
        return replace(ledger, usage=ledger.usage.on(time.time()))

    def _prompt(self) -> int:
        """A checksum. With other categories, or another language model, a text may get a label."""
        config, model = self._config, self._pipeline.model
        models = model.by_question.values()
        categories = [teacher.with_none(own, teacher.categories(own)) for own in models]
        prompt = categories, config.instructions, config.model, config.json_schema
        return zlib.crc32(msgpack.encode(prompt))

    def _unplaced(self) -> Unplaced:
        known = self._unplaced_texts.read()
        return known.texts if known.texts and known.prompt == self._prompt() else {}

    def _most_texts(self, ledger: Ledger) -> int:
        """No more wait than today's budget can answer. The claimed ones are paid for already."""
        return ledger.usage.calls_left(self._policy.calls_per_day) + len(ledger.claims)

    def _enqueue(self, new: dict[int, tuple[bytes, Inquiry]]) -> list[int]:
        most_texts, taken = self._most_texts(self.ledger), list[int]()

        def added(old: Queue) -> Queue:
            queue, room = dict(old), BACKLOG - _size(old)
            taken.clear()
            for at, (key, inquiry) in new.items():
                if len(taken) < room and (key in queue or len(queue) < most_texts):
                    first = queue.get(key, inquiry)
                    if inquiry.messages[0] not in first.messages:  # It may be redelivered.
                        first = replace(first, messages=first.messages + inquiry.messages)
                    queue[key] = replace(first, given=inquiry.given | first.given)
                    taken.append(at)
            return queue

        self._queue.change(added)
        self._has_room = len(taken) == len(new)
        self._counts["asked"] += len(taken)
        self._metrics.asked.inc(len(taken))
        self._metrics.skipped.inc(len(new) - len(taken))
        return taken

    def _claim(self, queue: Queue) -> tuple[Ledger, list[bytes]]:
        """Keep the claims in use, add the oldest texts that failed least, and store the counts."""
        now, held, claimed = time.time(), self._calls.keys() | self._answers.keys(), list[bytes]()
        budget, ours = self._policy.calls_per_day, (self._name, now)
        counts, self._counts = self._counts, Counter()  # A lost reply must not count them twice.

        def changed(old: Ledger) -> Ledger:
            usage = old.usage.on(now)
            usage = usage.plus(**counts) if usage.day == self._day else usage
            claims = {
                key: ours if key in held and now - since > CLAIM_SECONDS / 3 else (name, since)
                for key, (name, since) in old.claims.items()
                if (key in held if name == self._name else now - since < CLAIM_SECONDS)
            }
            # While calls fail, one at a time finds out whether that is over.
            room = 1 - len(claims) if old.failures else self._config.concurrency - len(self._calls)
            room = min(room, usage.calls_left(budget)) if now >= old.paused_until else 0
            free = (key for key in queue if key not in claims and key not in held)
            claimed[:] = (
                heapq.nsmallest(room, free, key=self._tries.__getitem__) if room > 0 else []
            )
            claims |= dict.fromkeys(claimed, ours)
            usage = usage.plus(calls=len(claimed))
            return replace(old, usage=usage, calls_per_day=budget, claims=claims)

        ledger = self._ledger.change(changed)
        self._day = ledger.usage.day
        self._counts["calls"] -= len(claimed)  # Given back, unless the call is made.
        return ledger, claimed

    def _begin(self, key: bytes, inquiry: Inquiry) -> None:
        model, document = self._pipeline.model, self._document(key, inquiry)
        if document is None:
            self._answers[key] = _Answer(None, {})
            return
        known, asked, unplaced = dict[str, Labels](), dict[str, Choice](), self._unplaced()
        for question, own in model.by_question.items():
            if question not in inquiry.given:
                continue
            is_settled, labels = teacher.earlier_answer(own, document, unplaced)
            if labels is not None:
                known[question] = labels
            elif not is_settled and (offered := teacher.choices(own, document)):
                asked[question] = Choice(teacher.with_none(own, offered), own.settings.multi_label)
        if asked:
            self._counts["calls"] += 1
            self._calls[key] = _Call(
                _Answer(document, known), [*asked], self._endpoint.ask(document, asked)
            )
        else:
            self._answers[key] = _Answer(document, known)

    def _document(self, key: bytes, inquiry: Inquiry) -> Document | None:
        """The text, unless it is gone: forgotten, expired, or replaced by another with its id."""
        kept = (x for x in inquiry.messages if not self._pipeline.model.was_forgotten(x.id))
        found = filter(None, map(self._inbox.document, kept))
        return next((each for each in found if text_key(each) == key), None)

    def _note_reply(self, key: bytes, call: _Call) -> None:
        (document, known), reply = call.known, call.reply.result()
        answers = reply.answers or {}
        if reply.outcome in ("answered", "unusable"):
            self._ledger.change(lambda old: replace(old, failures=0))
            self._failures = 0
            assert document
            if new := {
                text_key(document, q): q in answers for q in call.asked if not answers.get(q)
            }:
                self._unplaced_texts.change(partial(_with_latest, self._prompt(), new))
        else:
            before = self._ledger.read().failures
            after = self._ledger.change(partial(_after_failure, reply.retry_after)).failures
            self._failures += after > before
        self._tries[key] += reply.outcome == "failed" and not reply.retry_after
        if reply.outcome not in ("failed", "unreachable") or self._tries[key] >= MAX_TRIES:
            self._answers[key] = _Answer(document, {**known, **answers})
        self._count(reply, self._queue.read().get(key, Inquiry((), "doubt", {})))

    def _count(self, reply: "TeacherReply", inquiry: Inquiry) -> None:
        self._counts["calls"] -= reply.outcome == "unreachable"  # Nothing was sent.
        self._counts["tokens"] += sum(reply.tokens)
        check = Counter(checked=0, agreed=0)
        for question, labels in (reply.answers or {}).items():
            check.update(teacher.check(inquiry.drawn, inquiry.given.get(question, ""), labels))
        self._counts.update(check)
        self._metrics.count_call(reply.outcome, reply.tokens, **check)
        if reply.cause and time.monotonic() >= self._quiet_until.get(reply.cause, 0):
            self._quiet_until[reply.cause] = time.monotonic() + LOG_AGAIN_SECONDS
            log.warning("the teacher gave no answer: %s", reply.cause)

    def _teach_answers(self) -> None:
        self._pipeline.replica.catch_up()
        queue, done = self._queue.read(), dict[bytes, set[Waiting]]()
        for key, answer in self._answers.items():
            if inquiry := queue.get(key):
                some = inquiry.messages[:_TAUGHT_AT_ONCE]
                if self._teach(answer, replace(inquiry, messages=some)):
                    done[key] = set(some)

        def without(old: Queue) -> Queue:
            queue = dict(old)
            for key in done.keys() & old.keys():
                rest = tuple(each for each in old[key].messages if each not in done[key])
                queue[key] = replace(old[key], messages=rest)
                if not rest:
                    del queue[key]
            return queue

        queue = self._queue.change(without)
        for key in self._answers.keys() - queue.keys():
            del self._answers[key], self._tries[key]

    def _teach(self, answer: _Answer, inquiry: Inquiry) -> bool:
        """Return whether these messages are dealt with."""
        if (document := answer.document) is None:
            return True
        answers = {
            question: answer.answers[question]
            for question, own in self._pipeline.model.by_question.items()
            # A person's label may have come during the call.
            if question in answer.answers and not teacher.has_persons_label(own, document)
        }
        withdrawn = [each for each in answers if not answers[each] and inquiry.given.get(each)]
        if not all(self._inbox.take_back(inquiry.messages, each) for each in withdrawn):
            return False
        copies = [replace(document, id=each.id) for each in inquiry.messages]
        with suppress(InputError):  # The model has no room for another category.
            teacher.learn(self._pipeline, copies, answers, inquiry.drawn)
        if births := self._pipeline.replica.take_births():
            self._store.outbox.add([each.label for each in births])
            self._births.inc(len(births))
        return True


def open_teacher(
    config: Config,
    store: Store,
    pipeline: Pipeline,
    metrics: Metrics | None = None,
    inbox: Inbox | None = None,
) -> Teacher | None:
    """None unless the config names an endpoint."""
    if not config.teacher.url:
        return None
    metrics = metrics or Metrics(Health(config.daemon.stall_seconds), max_labels=0)
    return Teacher(config, store, pipeline, metrics, inbox or RecentInbox(config, store))


def open_endpoint(config: Config) -> "Endpoint":
    """It makes no call, so it also serves to refuse a wrong config before anything is started."""
    with needs_extra("teacher", "teacher.url"):
        from knnstream_daemon.service.endpoint import Endpoint

    return Endpoint(config.teacher)


def _after_failure(retry_after: float, old: Ledger) -> Ledger:
    """Pause for twice as long as before. Calls that were under way together count as one."""
    now = time.time()
    failures = old.failures + (now >= old.paused_until)
    pause = min(FIRST_PAUSE_SECONDS * 2 ** min(failures - 1, 20), LONGEST_PAUSE_SECONDS)
    until = max(now + max(pause, min(retry_after, DAY_SECONDS)), old.paused_until)
    return replace(old, failures=failures, paused_until=until)


def _with_latest(prompt: int, new: Unplaced, old: UnplacedTexts) -> UnplacedTexts:
    texts = old.texts if old.prompt == prompt else {}
    return UnplacedTexts(prompt, dict([*texts.items(), *new.items()][-REMEMBERED_UNPLACED:]))


def _size(queue: Queue) -> int:
    return sum([len(inquiry.messages) for inquiry in queue.values()])
