"""The one way into a state: the daemon, the server, the commands and the library all use it."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

from msgspec import msgpack
from msgspec.structs import replace

from knnstream.errors import IndexMissing, InputError
from knnstream.events import (
    NOBODY,
    Confirm,
    Curation,
    Document,
    Event,
    Finish,
    Forget,
    Import,
    Origin,
    Relabel,
    Selection,
    Teaching,
    Undone,
    labels_by_question,
)
from knnstream.messages.message import BadMessage, Message
from knnstream.messages.origins import now
from knnstream.pipeline.labels_by_id import recall_texts
from knnstream.pipeline.marks import Spans, split_spans
from knnstream.pipeline.plan import as_journalled, dated, plan_sub_batch, refusal_of
from knnstream.pipeline.run import Outcome, SubBatchRun
from knnstream.readings import reading_once
from knnstream.results import UndoSummary
from knnstream.state.replica import Replica
from knnstream.state.steps import Steps
from knnstream.state.text_memory import RecentTexts, TextMemory

if TYPE_CHECKING:  # It loads the compiler, which --help should not wait for.
    from knnstream.model.model import Model

RETRY_MS = 300_000  # For so long, the same labels sent again without a name count as a retry.
_STEP = 50  # Events.
_BULK_SHARE = 0.2  # Of the sampled messages.
_NAME_CHARS = 200


class Request(NamedTuple):
    """Hashes of the name that a client gave a request, and of that name with the request."""

    token: str
    content: str = ""  # Empty if it has no name: then the token is a hash of what it teaches.

    @classmethod
    def named(cls, name: str, *parts: bytes) -> Self:
        return cls(_hash(name), _hash([name, *parts]))


class Pipeline:
    """Tags, teaches, curates, imports and undoes on a replica, and dates each decision.

    With a `memory`, it keeps the latest texts there, and a label with only an id teaches its text.

    >>> from knnstream.messages.parser import Parser
    >>> from knnstream.model.model import Model
    >>> rows = [{"text": "退款什么时候到账", "label": "售后/退款"}, {"text": "退款什么时候到账"}]
    >>> pipeline = Pipeline(Replica.scratch(Model()))
    >>> outcome = pipeline.process([Parser().parse_fields(row) for row in rows])
    >>> [result.label for result in outcome.results]
    [None, '售后/退款']
    """

    def __init__(
        self, replica: Replica, *, explain: bool = False, memory: TextMemory | None = None
    ) -> None:
        self.replica = replica
        self._explain = explain
        self.memory = memory
        self.discovers = True  # If not, novel texts are only looked up, and form no category.
        self.renews = True  # If not, its owner makes term vectors and placings, on a thread.

    @property
    def model(self) -> "Model":
        """It is another object after a reload, so do not hold on to it."""
        return self.replica.model

    @reading_once()
    def process(
        self, messages: Sequence[Message], spans: Spans | None = None, explain: bool = False
    ) -> Outcome:
        """Tag and learn a batch. After TryLater, processing it again is safe if it has spans.

        `spans` covers every partition that was read, records that did not parse included.
        """
        replica, outcome = self.replica, Outcome([None] * len(messages))
        journal_seconds = replica.journal_seconds
        replica.catch_up()  # So that a correction made anywhere holds for the next message.
        if spans and not replica.model.has_engine:  # Building it here would hold the partitions up.
            raise IndexMissing
        if self.memory is not None:
            messages, texts = recall_texts(messages, self.memory, self.model.is_late_copy)
            if texts:
                self.memory.update(texts)

        start, rest = 0, spans or {}
        while True:
            plan = plan_sub_batch(replica.model, messages, start)
            is_last = plan.stop == len(messages)
            own, rest = (rest, {}) if is_last else split_spans(rest, messages, start, plan.stop)
            outcome.refused |= plan.refused
            explains = explain or self._explain
            SubBatchRun(replica, messages, plan, own, outcome, explains, self.discovers).run()
            if plan.samples and self.renews and replica.model.needs_renewal():
                replica.renew(replica.model.renewal()())
            if is_last:
                break
            start = plan.stop

        if self.renews:
            replica.place()
        outcome.births = replica.take_births()
        outcome.seconds["journal"] = replica.journal_seconds - journal_seconds
        return outcome

    def upload(self, documents: Sequence[Document]) -> list[Document]:
        """Take in unlabelled messages of a file as traffic, and return those that may be kept."""
        kept = [each for each in documents if each.id not in self.model.forget_times]
        self.replica.append(self.model.engine.sketches(kept))
        return kept

    def catch_up_with_traffic(self, messages: int) -> None:
        """After a bulk of so many messages, do not wait for more to put them to use."""
        is_bulk = messages >= _BULK_SHARE * self.model.traffic.pool_size
        if self.renews and is_bulk and self.model.needs_renewal(is_quiet=True):
            self.replica.renew(self.model.renewal()())

    def check(self, messages: Sequence[Message]) -> tuple[dict[int, BadMessage], Request | None]:
        """Change nothing. Return the messages that `process` would refuse, by their positions.

        Also return the request by which a retry of the others is known. There is none if they
        teach nothing, or hold a forget, which must never be passed over.
        """
        model, memory = self.model, RecentTexts(0) if self.memory is None else self.memory
        refused: dict[int, BadMessage] = {}
        labels, forgotten, content = set[str](), set[str](), list[object]()
        for index, message in enumerate(recall_texts(messages, memory, model.is_late_copy)[0]):
            if (event := message.teaching) is None:
                content.append(message.document)
            elif isinstance(event, Relabel) and event.id in forgotten:
                cause = f"id {event.id!r} was forgotten: send the text too"
                refused[index] = BadMessage("unknown_id", cause)
            elif problem := refusal_of(model, event, labels):
                refused[index] = problem
            elif isinstance(event, Forget):
                forgotten.add(event.id)
            else:
                given, text = labels_by_question(event), model.with_text(event)
                labels.update(*given.values())
                content.append((event.id, text.title, text.text, given, event.origin))
        return refused, Request(_hash(content)) if labels and not forgotten else None

    def is_retry(self, request: Request) -> bool:
        """Whether `finish` has been called for this request, by any replica."""
        if (done := self.model.changes.by_token.get(request.token)) is None:
            return False
        if done.content != request.content:
            raise InputError("this Idempotency-Key was used for another request")
        # Labels that come again after an undo may be meant to.
        is_recent = now() - done.at < RETRY_MS and not self.model.changes.has_undo_after(done)
        return bool(request.content) or is_recent

    def finish(self, request: Request) -> None:
        self.replica.append([Finish(request.token, now(), request.content)])

    def teach(self, events: Sequence[Teaching], notes: Sequence[Event] = ()) -> None:
        """Teach without tagging. If one event is refused, none is taught.

        The `notes`, such as a spot check, are journalled with them.
        """
        self.replica.append([*self.checked(events), *notes])

    def checked(self, events: Sequence[Teaching]) -> list[Teaching]:
        """The events as they are to be journalled. Raises InputError if one is refused."""
        pending: set[str] = set()
        for event in events:
            self.model.check(event, pending)
            pending.update(getattr(event, "labels", ()))
        return [as_journalled(self.model, event) for event in events]

    def curating(self, event: Curation, origin: Origin = NOBODY) -> Steps[None]:
        """Carry out what the model's `rename`, `merge`, `split` or `delete` has planned."""
        self.replica.catch_up()  # Others may have changed the categories since.
        self.model.check(event)
        yield from self._curating(dated(replace(event, origin=origin)))

    def _curating(self, event: Curation) -> Steps[None]:
        self.replica.append([event])
        yield 1, 1

    def importing(
        self,
        events: Sequence[Teaching],
        name: str,
        content: str = "",
        unchanged: Mapping[str, Sequence[str]] | None = None,
        step: int = _STEP,
        origin: Origin = NOBODY,
    ) -> Steps[str]:
        """Teach events that can be undone together, and return the import's id, if there is one.

        `content` is a hash of all its rows, by which an import that was cut short is taken up
        again. `unchanged` holds the ids of the rows that each question has stored already.
        `origin` is who imports it.
        """
        log = self.model.changes
        same = [each for each in log.imports if content and each.content == content]
        id = next((each.id for each in same if not each.is_finished), "")
        shared = {
            question: logged
            for question, ids in (unchanged or {}).items()
            if (logged := tuple(filter(self.model.of(question).changes.of_example, ids)))
        }
        marked: list[Event] = [dated(each) for each in events if isinstance(each, Forget)]
        if id or (shared and not same) or len(marked) < len(events):
            id, shown = id or secrets.token_hex(4), name[:_NAME_CHARS].encode(errors="replace")
            at = now()
            marked = [
                Import(id, shown.decode(), at, content or id, origin),
                *(
                    Confirm(id, shared.get(name, ()), question=name)
                    for name in self.model.by_question
                ),
                *(_as_part_of(id, each, origin, at) for each in events),
                Finish(id),
            ]
        for start in range(0, len(marked), step):
            yield start, len(marked)
            self.replica.append(marked[start : start + step])
        if self.renews:
            self.replica.place()
        return id

    def undoing(self, selection: Selection, origin: Origin | None = None) -> Steps[UndoSummary]:
        """Take changes back. If that is cut short, it can be taken up again.

        With an `origin`, the history shows who undid it.
        """
        model = self.model
        summary, events = yield from model.planning_undo(selection)
        named = model.changes_named(selection)
        whose = selection.by or ", ".join(sorted({each.by for each in named} - {""}))
        adopted = [
            example.document
            for change in model.changes.section("category")
            if change.is_in(selection) and not selection.question
            for example in filter(None, map(model.examples.get, change.before))
        ]
        for done, event in enumerate(events):
            yield done, len(events)
            self.replica.append([event])
        if novel := [Message(each) for each in adopted if each.id not in self.model.examples]:
            self.process(novel)  # They are discovered again.
        if origin and events:
            origin = replace(origin, at=now())
            self.replica.append([Undone(secrets.token_hex(4), origin, whose, summary.examples)])
        return summary

    def settle(self) -> None:
        """Do the work that changes have left. A program that runs for long paces that instead."""
        self.replica.place()
        self.model.finish_fitting()

    def recover(self) -> None:
        """Call it after an interruption, which may have left an example half indexed."""
        self.model.rebuild()

    def close(self) -> None:
        """Let go of the store, if there is one."""


def _as_part_of(token: str, event: Teaching, importer: Origin, at: int) -> Teaching:
    """A forget is part of no change, since it cannot be undone. An export keeps its origins.

    The others share one time, so that the labels of a row are exported as one row again.
    """
    if isinstance(event, Forget):
        return replace(dated(event), origin=importer)
    if not (origin := event.origin).is_delayed:
        origin = replace(origin, by=origin.by or importer.by, at=origin.at or at)
    return replace(event, origin=replace(origin, token=token, via=importer.via))


def _hash(value: object) -> str:
    return hashlib.blake2b(msgpack.encode(value), digest_size=12).hexdigest()
