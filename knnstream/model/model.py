"""The model: events change it, documents are tagged by it. It reads no clock."""

from collections import ChainMap
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from operator import add
from typing import Any, Self

from msgspec import structs

from knnstream.engine import surges
from knnstream.engine.engine import Hasher, Tagged, learn_vectors
from knnstream.events import (
    FIRST,
    Adopt,
    Assign,
    Chosen,
    Configure,
    Delete,
    Document,
    EncoderRecord,
    Event,
    Forget,
    Labelling,
    Learn,
    Move,
    Observe,
    Refit,
    Selection,
    Split,
    Teaching,
    TermVectors,
    Undo,
    Vectors,
    addressed,
    labels_by_question,
    with_labels,
)
from knnstream.labels import clean_labels
from knnstream.model import applying, curation, questions, undoing
from knnstream.model.contents import Contents, Progress
from knnstream.model.discovery.observing import observations
from knnstream.model.encoding import Encoding
from knnstream.model.records import ChangeRecord, ModelRecord, record_settings
from knnstream.model.saved import Memory, Rest, SavedModel, has_usable_engine
from knnstream.model.splitting import Work, describe
from knnstream.readings import reading_once
from knnstream.results import Category, ModelCounts, Placement, Result, UndoSummary
from knnstream.settings import ModelSettings
from knnstream.settings.rules import rule_matcher
from knnstream.text import Analyzer


class Model(Contents):
    """Other packages change it only through `apply`, so equal events give equal models."""

    def __init__(self, settings: ModelSettings | None = None) -> None:
        settings = settings or ModelSettings()
        encoder = Encoding.for_settings(settings).record
        super().__init__(ModelRecord(record_settings(settings), built_with="", encoder=encoder))
        self.answer_with({})
        self._follow_questions()
        self.rebuild()

    @classmethod
    def from_saved(
        cls, saved: SavedModel, question: str = FIRST, first: Self | None = None
    ) -> Self:
        """The model takes over the saved copy, which is of no further use."""
        model = cls.__new__(cls)
        Contents.__init__(model, saved.record, question, first)
        model.answer_with({})
        if first.has_engine if first else has_usable_engine(saved.record):
            model._use(model._new_engine(saved.engine or None))
        model.questions = {name: cls.from_saved(x, name, model) for name, x in saved.questions()}
        return model

    def saved(self, memory: Memory | None = None) -> SavedModel:
        """A copy that later events leave alone. It is made quickly with `reserve_memory`'s."""
        return self._view().copied(memory)

    def saved_size(self) -> int:
        """The bytes of memory that `saved` can use."""
        return sum(len(part) for each in self._engines() for part in each.arrays_in_use().values())

    def digest(self) -> str:
        """Equal for models that applied the same events."""
        return self._view().digest()

    def digesting(self) -> Callable[[Rest], str]:
        """The work of `digest`, for any thread. Its answer is void if an event comes meanwhile."""
        return self._view().digest

    def counts(self) -> ModelCounts:
        return ModelCounts(
            examples=len(self.examples),
            clusters=self._engine.count_clusters() if self._engine else 0,
            categories=len(self.taxonomy.members),
            discovered=len(self.discovery.named),
            novel_clusters=len(self.discovery.clusters.by_number),
        )

    def categories(self) -> list[Category]:
        return self.catalog.categories()

    def category(self, label: str) -> Category:
        return self.catalog.category(label)

    def members(self, label: str) -> list[Document]:
        return self.catalog.members(label)

    def holds(self, id: str) -> bool:
        """Whether a forget of this id would remove anything."""
        is_stored = id in self.examples or self.is_clustered(id) or self.taxonomy.displaced(id)
        if is_stored or id in self.traffic or self.changes.keeps_text(id):
            return True
        return any(each.holds(id) for each in self.questions.values())

    def has_text(self, id: str) -> bool:
        """Whether a label with only this id would find a text in the model."""
        return self.is_clustered(id) or any(id in x.examples for x in self.by_question.values())

    def is_fair(self, id: str) -> bool:
        """Whether an example's label looks fairly drawn, not picked by the answer it got."""
        return self._engine is not None and self._engine.is_fair(id)

    @property
    def forget_times(self) -> Mapping[str, int]:
        """When each of the latest forgets was sent, by id."""
        return self.forgotten.times

    def was_forgotten(self, id: str) -> bool:
        """Whether one of the latest forgets had this id, even if it has been taught since."""
        return id in self.forgotten or id in self.forgotten.times

    def is_late_copy(self, event: Event) -> bool:
        """Whether the event carries a text that a forget has overtaken. It would be skipped."""
        return self.forgotten.is_late_copy(event)

    def is_superseded(self, event: Teaching) -> bool:
        """Whether a forget or another label stands against this one. It would be skipped."""
        return not isinstance(event, Forget) and applying.is_superseded(self, event)

    def with_text(self, event: Labelling) -> Learn:
        """The example that a label would make, for the first question that it answers."""
        return questions.with_text(*next(questions.label_parts(self, event), (self, event)))

    def all_examples(self) -> Mapping[str, Learn]:
        """One example for each id that any question has."""
        return ChainMap(*(each.taxonomy.examples for each in self.by_question.values()))

    def labelled(self) -> list[Learn]:
        """The examples of all questions. Labels that a text got together make one example."""
        if not self.questions:
            return list(self.examples.values())
        found: dict[tuple[object, ...], Learn] = {}
        for name, own in self.by_question.items():
            for example in own.examples.values():
                key = example.document, example.origin.by, example.origin.source, example.origin.at
                labels = labels_by_question(found.get(key)) | {name: example.labels}
                found[key] = with_labels(example, labels)
        return list(found.values())

    def tag(
        self, documents: Sequence[Document], explain: bool = False, *, rules: bool = True
    ) -> list[Result]:
        """Tag without changing anything."""
        with reading_once() if self.questions else nullcontext():
            tagged = self._tag(documents, explain, rules)
        if self.discovery.clusters.by_number:
            for position, event in self._observations(documents, tagged).items():
                self.place(tagged.results[position], self.look_up(event))
        return tagged.results

    def judge(
        self, documents: Sequence[Document], explain: bool = False
    ) -> tuple[Tagged, dict[int, Observe]]:
        """Tag by the taught model alone. Also return an event for each novel document."""
        tagged = self._tag(documents, explain)
        return tagged, self._observations(documents, tagged)

    def needs_renewal(self, is_quiet: bool = False) -> bool:
        """Whether term vectors are due. While the traffic `is_quiet`, they are so sooner."""
        return self.traffic.is_stale(self.fewest_examples, is_quiet)

    def renewal(self) -> Callable[[], TermVectors]:
        """The work of making term vectors from the present sample. Any thread may do it."""
        pool, examples = self.traffic.pool, list(self.all_examples().values())
        hasher, generation = Hasher(Analyzer(self.settings)), self.traffic.generation + 1
        return lambda: learn_vectors(pool | hasher.by_id(examples), generation)

    def assignings(self) -> Iterator[Work]:
        """The work of placing each split's examples, where that is due. Any thread may do it."""
        table, size = self.traffic.table, self.encoding.record.dimensions
        for name, own in self.by_question.items():
            for split in own.splits:
                if work := split.assigning(
                    own.taxonomy, partial(describe, own.settings, table, size)
                ):
                    yield partial(_addressed, work, name)

    def look_up(self, event: Observe) -> Placement:
        return self.discovery.look_up(event)

    def place(self, result: Result, placement: Placement) -> None:
        result.cluster = placement.cluster
        if placement.label and self.settings.discovery.mode == "auto":
            result.status, result.confidence = "discovered", placement.similarity
            result.label, result.labels = placement.label, [placement.label]
            result.reason = None

    def apply(self, events: Iterable[Event]) -> list[Placement]:
        """Return a placement for each Observe. Skip events that no longer make sense."""
        return applying.apply(self, events)

    def finish_fitting(self) -> None:
        """Do all the work that is due, in a model that follows no journal."""
        while not self.is_fitted:
            self.apply([Refit()])

    def check(self, event: Event, pending: Collection[str] = ()) -> None:
        """Say why the event would be skipped. `pending` holds labels that are yet to be applied."""
        applying.check(self, event, pending)

    def configure(self, settings: ModelSettings) -> Configure | None:
        """The event that brings these settings, with the encoder that their name now stands for."""
        encoder = Encoding.for_settings(settings, self.encoding).record
        if (settings, encoder) == (self.settings, self.encoding.record):
            return None
        return Configure(record_settings(settings), encoder)

    def with_vectors(self, events: Sequence[Event]) -> list[Event]:
        """The events as they are to be journalled: with an encoder, each text has its vector."""
        return self.encoding.with_vectors(events, self.examples)

    def missing_vectors(self, ids: Iterable[str] | None = None) -> Iterator[Vectors]:
        """The events that encode those of these examples, or of all, that have no vector."""
        if self.encoding:
            ids = None if ids is None else list(ids)
            for own in self.by_question.values():
                found = map(own.examples.get, own.examples if ids is None else ids)
                yield from self.encoding.fill_in([x for x in found if x and not x.vector])

    def reconfigure(self, settings: ModelSettings, progress: Progress | None = None) -> None:
        """Change the settings of a model that follows no journal, and make its index fit them."""
        if event := self.configure(settings):
            self.apply([event])
        self.apply(self.missing_vectors())
        if not self.engine_fits:
            self.rebuild(progress)
        self.finish_fitting()

    def answer_with(self, own_settings: Mapping[str, Any]) -> None:
        """Let these answer settings win over the stored ones. They are no part of the state."""
        self._own_settings = own_settings
        self.answer_settings = structs.replace(self.settings, **own_settings)
        self._rules = RuleSet(self.answer_settings) if self.answer_settings.rules else None

    def change_settings(self, settings: ModelSettings, encoder: EncoderRecord) -> None:
        super().change_settings(settings, encoder)
        self.answer_with(self._own_settings)
        self._follow_questions()

    def _follow_questions(self: Self) -> None:
        """Give each question of the settings a model, and drop those of any others."""
        earlier, encoder = self.questions, self.encoding.record
        self.questions = {}
        for name in self.settings.questions:
            settings = self.settings.of(name)
            empty = SavedModel(ModelRecord(record_settings(settings), "", encoder=encoder), {})
            own = self.questions[name] = earlier.get(name) or self.from_saved(empty, name, self)
            own.change_settings(settings, encoder)
            own.encoding = self.encoding

    def rename(
        self,
        source: str,
        target: str,
        token: str,
        leave_out: Collection[str] = (),
        only: Chosen = None,
    ) -> Move | Adopt:
        event = curation.plan(self, source, target, token, leave_out, only, merging=False)
        return addressed(event, self.question)

    def merge(
        self,
        source: str,
        target: str,
        token: str,
        leave_out: Collection[str] = (),
        only: Chosen = None,
    ) -> Move | Adopt:
        event = curation.plan(self, source, target, token, leave_out, only, merging=True)
        return addressed(event, self.question)

    def split(self, label: str, into: Iterable[str], token: str) -> Split:
        separator = self.settings.separator
        source = self.taxonomy.stored_spelling(label, separator)
        event = Split(token, source, clean_labels(into, separator))
        self.check(event)
        return addressed(event, self.question)

    def delete(self, label: str, token: str) -> Delete:
        event = Delete(token, self.taxonomy.stored_spelling(label, self.settings.separator))
        self.check(event)
        return addressed(event, self.question)

    def planning_undo(
        self, selection: Selection
    ) -> Generator[tuple[int, int], None, tuple[UndoSummary, list[Undo]]]:
        """What undoing these changes would do, and the events that do it."""
        total, events = UndoSummary(), list[Undo]()
        for own in self.selected(selection):
            summary, its_events = yield from undoing.planning(own, selection)
            total = UndoSummary(*map(add, structs.astuple(total), structs.astuple(summary)))
            events += (addressed(each, own.question) for each in its_events)
        return total, events

    def changes_named(self, selection: Selection) -> list[ChangeRecord]:
        """A change that labelled several questions is in the log of each."""
        logs = [each.changes.by_token for each in self.selected(selection)]
        return [log[token] for token in selection.changes for log in logs if token in log]

    def selected(self, selection: Selection) -> list[Self]:
        """The models whose changes a selection is of."""
        is_all = selection.question is None
        return [*self.by_question.values()] if is_all else [self.of(selection.question)]

    def _tag(
        self,
        documents: Sequence[Document],
        explain: bool,
        rules: bool = True,
        first: Tagged | None = None,
    ) -> Tagged:
        """The engine's answers, but where a rule decides. A text with a rule is not novel."""
        encode = None if self.encoding.is_loading else self.encoding.vectors
        settings, counts = self.answer_settings, self.taxonomy.field_counts
        tagged = self.engine.tag(documents, settings, self.version, explain, encode, counts, first)
        if rules and self._rules:
            self._rules.decide(documents, tagged.results, self.resolve)
            tagged.novel[:] = [at for at in tagged.novel if tagged.results[at].rule is None]
        for name, other in self.questions.items():
            answers = other._tag(documents, False, rules, tagged).results
            for result, answer in zip(tagged.results, answers, strict=True):
                result.answers = result.answers or {}
                result.answers[name] = answer.as_answer()
        return tagged

    def _observations(self, documents: Sequence[Document], tagged: Tagged) -> dict[int, Observe]:
        if self.settings.discovery.mode == "off" or not tagged.novel:
            return {}
        events = observations(documents, tagged, self.engine, self.settings.separator)
        if self.encoding and not self.encoding.is_loading:
            vectors = self.encoding.vectors([tagged.read[position] for position in events])
            for position, vector in zip(list(events), vectors, strict=True):
                events[position] = structs.replace(events[position], vector=vector)
        return events


def _addressed(work: Work, question: str) -> list[Assign]:
    return [addressed(each, question) for each in work()]


class RuleSet:
    """Lets rules overrule the model's answers. They change results, never the model."""

    def __init__(self, settings: ModelSettings) -> None:
        self._rules = settings.rules
        self._multi_label = settings.multi_label
        self._matcher = rule_matcher(settings.rules)

    def decide(
        self,
        documents: Sequence[Document],
        results: Sequence[Result],
        resolve: Callable[[str], str],
    ) -> None:
        """Rewrite the results on which a rule fires. Their `candidates` stay the model's own.

        `resolve` says where a rename or merge has taken a label.
        """
        for document, result in zip(documents, results, strict=True):
            fired = [self._rules[n] for n in self._matcher.firing(document.title, document.text)]
            if not fired:
                continue
            labels = [resolve(rule.label) for rule in fired]
            if not self._multi_label:
                del labels[1:]
            elif result.status == "known":
                labels += result.labels
            result.label, result.labels = labels[0], list(dict.fromkeys(labels))
            result.status, result.confidence, result.reason = "known", 1.0, None
            result.rule = fired[0].name


def warm_up() -> None:
    """Compile or load every kernel and the segmenter, so that no message has to wait for them."""
    model = Model()
    model.apply([Learn("1", "预热", ("warm",))])
    model.engine.held_out(["1"])
    model.apply([Forget("1")])
    model.judge([Document("2", "预热")])
    [sketch] = model.engine.sketches([Document("2", "预热")])
    model.apply([learn_vectors({id: sketch.terms + id.encode() * 4 for id in "abcd"}, 1)])
    model.engine.embeddings([Document("2", "预热")])
    surges.warm_up()
