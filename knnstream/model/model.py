"""The model: events change it, documents are tagged by it. It does no I/O and reads no clock."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, Self

from msgspec import structs

from knnstream.engine import tagging
from knnstream.engine.engine import Engine
from knnstream.engine.explain import explain as add_explanation
from knnstream.engine.fingerprint import fingerprint, index_settings
from knnstream.engine.traffic import Sketch
from knnstream.errors import InputError
from knnstream.events import (
    Adopt,
    Compact,
    Configure,
    Curation,
    Delete,
    Document,
    Event,
    Forget,
    Learn,
    Move,
    Observe,
    Relabel,
    Sample,
)
from knnstream.model import admission, curation
from knnstream.model.catalog import Catalog
from knnstream.model.discovery.lifecycle import Discovery, SavedDiscovery
from knnstream.model.discovery.observing import observation
from knnstream.model.forgotten import ForgottenIds
from knnstream.model.frozen import Frozen, has_usable_engine
from knnstream.model.recent import Recent
from knnstream.model.records import (
    DiscoveryRecord,
    ModelRecord,
    copy_as,
    record_settings,
    restore_settings,
)
from knnstream.model.reused_ids import Text, displaced_id, is_edit
from knnstream.model.taxonomy import Taxonomy
from knnstream.results import Category, Conflict, Counts, Placement, Result
from knnstream.settings import ModelSettings

_TOKENS = 1000  # How many of the latest curation events are remembered.
_REBUILD_STEP = 64  # Examples between two reports of progress.
_MOST_PRACTICE = 20_000

# Is told how many examples have been indexed, and how many there are.
Progress = Callable[[int, int], None]


class Model:
    """The examples, categories and novel texts, and an engine that is derived from the examples.

    Events need no engine, so one that another version saved is not rebuilt until it is used.
    After a change of the index's settings the old engine goes on, until `rebuild` is called.
    """

    _engine: Engine | None

    def __init__(self, settings: ModelSettings | None = None) -> None:
        settings = settings or ModelSettings()
        self._restore(ModelRecord(record_settings(settings), built_with=""))
        self.rebuild()

    @classmethod
    def thaw(cls, frozen: Frozen) -> Self:
        """The model takes over the frozen copy, which is of no further use."""
        model = cls.__new__(cls)
        model._restore(frozen.record)
        if has_usable_engine(frozen.record):
            model._use(Engine(model.settings, model.examples, frozen.engine))
        return model

    def freeze(self) -> Frozen:
        """A copy that later events leave alone."""
        view = self._view()
        return Frozen(view.record, {name: copy(part) for name, part in view.engine.items()})

    def digest(self) -> str:
        """Equal for models that applied the same events."""
        return self._view().digest()

    @property
    def examples(self) -> Mapping[str, Learn]:
        return self.taxonomy.examples

    @property
    def engine(self) -> Engine:
        return self._engine or self.rebuild()

    @property
    def has_engine(self) -> bool:
        return self._engine is not None

    @property
    def catalog(self) -> Catalog:
        return Catalog(self.taxonomy, self.discovery)

    def counts(self) -> Counts:
        return Counts(
            examples=len(self.examples),
            clusters=self._engine.arrays.total("clusters") if self._engine else 0,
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

    def resolve(self, label: str) -> str:
        return self.taxonomy.resolve(label, self.settings.separator)

    def is_taken(self, text: Text) -> bool:
        """Whether an example with an unrelated text has this text's id."""
        return text.id in self.examples and not is_edit(self.examples[text.id], text)

    def is_clustered(self, id: str) -> bool:
        return id in self.discovery.clusters.by_member

    def holds(self, id: str) -> bool:
        """Whether a forget of this id would remove anything."""
        is_stored = id in self.examples or self.is_clustered(id) or self.taxonomy.displaced(id)
        return bool(is_stored) or (self._engine is not None and id in self._engine.traffic)

    def is_fair(self, id: str) -> bool:
        """Whether an example's label looks fairly drawn, not picked by the answer it got."""
        return self._engine is not None and self._engine.is_fair(id)

    def conflicts(self) -> list[Conflict]:
        """The examples that a later label of the same text, or of a close variant, overrules."""
        found: dict[str, Conflict] = {}
        for old, new in self.engine.overruled():
            older, newer = self.examples[old], self.examples[new]
            if set(older.labels) != set(newer.labels):
                found.setdefault(old, Conflict(old, older.text, older.labels, new, newer.labels))
        return [found[id] for id in self.examples if id in found]

    def is_forgotten(self, id: str) -> bool:
        return id in self._forgotten

    @property
    def forget_times(self) -> Mapping[str, int]:
        """When each of the latest forgets was sent, by id."""
        return self._forgotten.times

    def is_late_copy(self, event: Event) -> bool:
        """Whether the event carries a text that a forget has overtaken. It would be skipped."""
        return self._forgotten.is_late_copy(event)

    def tag(self, documents: Sequence[Document], explain: bool = False) -> list[Result]:
        """Tag without changing anything."""
        tagged = self._tag(documents, explain)
        if self.discovery.clusters.by_number:
            for position, event in self._observations(documents, tagged).items():
                self.place(tagged.results[position], self.look_up(event))
        return tagged.results

    def judge(
        self, documents: Sequence[Document], explain: bool = False
    ) -> tuple[list[Result], dict[int, Observe]]:
        """Tag by the taught model alone. Also return an event for each novel document."""
        tagged = self._tag(documents, explain)
        return tagged.results, self._observations(documents, tagged)

    def sample(self, document: Document, pending: int) -> Event | None:
        """The event that adds an unlabelled document to the sample of the traffic, if it is wanted.

        `pending` counts the events that earlier calls returned and that are yet to be applied.
        """
        if not self.engine.traffic.wants(document.id, pending):
            return None
        sketch = self.engine.sketch(document)
        return Sample(document.id, sketch.buckets, sketch.clauses)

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
        placements = []
        for event in events:
            if isinstance(event, Observe):
                placements.append(self._observe(event))
            elif not self.is_late_copy(event):
                with contextlib.suppress(InputError):
                    self._apply(event)
        if self._engine:
            self._engine.flush()
        return placements

    def check(self, event: Event, pending: Collection[str] = ()) -> None:
        """Say why the event would be skipped. `pending` holds labels that are yet to be applied."""
        if isinstance(event, Learn | Relabel):
            admission.check(self, event, pending)
        elif isinstance(event, Curation):
            curation.check(self, event)

    def configure(self, settings: ModelSettings) -> Configure | None:
        return None if settings == self.settings else Configure(record_settings(settings))

    def reconfigure(self, settings: ModelSettings, progress: Progress | None = None) -> None:
        """Change the settings of a model that follows no journal, and make its index fit them."""
        if event := self.configure(settings):
            self.apply([event])
        if not self.engine_fits:
            self.rebuild(progress)

    def answer_with(self, own_settings: Mapping[str, Any]) -> None:
        """Let these answer settings win over the stored ones. They are no part of the state."""
        self._own_settings = own_settings
        self.answer_settings = structs.replace(self.settings, **own_settings)

    def rename(
        self, source: str, target: str, token: str, leave_out: Collection[str] = ()
    ) -> Move | Adopt:
        return curation.plan(self, source, target, token, leave_out, merging=False)

    def merge(
        self, source: str, target: str, token: str, leave_out: Collection[str] = ()
    ) -> Move | Adopt:
        return curation.plan(self, source, target, token, leave_out, merging=True)

    def delete(self, label: str, token: str) -> Delete:
        event = Delete(token, self.taxonomy.stored_spelling(label, self.settings.separator))
        self.check(event)
        return event

    def rebuild(self, progress: Progress | None = None) -> Engine:
        """Derive a new engine from the examples, in their order."""
        self._engine, self.engine_fits = None, False
        engine, total = Engine(self.settings, self.examples), len(self.examples)
        for done, example in enumerate(self.examples.values()):
            if progress and done % _REBUILD_STEP == 0:
                engine.flush()
                progress(done, total)
            engine.learn(example)
        # After one pass in a skewed order, the vectors lean towards its end.
        for _ in range(min(total, _MOST_PRACTICE) // _REBUILD_STEP):
            engine.practise(_REBUILD_STEP)
            if progress:
                progress(total - 1, total)
        engine.flush()
        if progress:
            progress(total, total)
        self._use(engine)
        return engine

    def store(
        self, document: Document | Learn, labels: Iterable[str], keep_unrelated: bool = True
    ) -> None:
        """Add or replace an example. Only `apply` and curation, on its behalf, may call this."""
        example = Learn(document.id, document.text, tuple(dict.fromkeys(labels)), document.title)
        if keep_unrelated and self.is_taken(example):
            self._displace(example)
        is_new = example.id not in self.examples
        if self.is_clustered(example.id) and (is_new or is_edit(self._member(example.id), example)):
            self.discovery.release(example.id)
        if not is_new:
            self.taxonomy.remove(example.id)
        self._forgotten.discard(example.id)
        self.taxonomy.add(example)
        if self._engine:
            self._engine.learn(example)
        self._evict(refit=False)

    def replace_labels(self, labels_by_id: Mapping[str, Iterable[str]]) -> None:
        """Relabel examples for curation, which must not make one copy of a text the latest."""
        for example in self.taxonomy.relabel(labels_by_id):
            if self._engine:
                self._engine.relabel(example)

    def remove(self, id: str, refit: bool = True) -> None:
        """Drop an example. Like `store`, it is a step of applying an event."""
        if id in self.examples:
            self.taxonomy.remove(id)
            if self._engine:
                self._engine.forget(id, refit)

    def unsample(self, id: str) -> None:
        if self._engine:
            self._engine.unsample(id)

    def _use(self, engine: Engine) -> None:
        self._engine, self._engine_settings, self.engine_fits = engine, self.settings, True

    def _restore(self, record: ModelRecord) -> None:
        self.settings, self.version = restore_settings(record.settings), record.version
        self._engine = None
        self._engine_settings = self.settings
        self.engine_fits = False  # Whether there is an engine, built for the present settings.
        self.answer_with({})
        self.taxonomy = Taxonomy(record.examples, record.aliases)
        saved = copy_as(SavedDiscovery, record.discovery)
        self.discovery = Discovery(self.settings, self.taxonomy, saved)
        self._forgotten = ForgottenIds(record.forgotten, record.forgotten_at)
        self._tokens = Recent(_TOKENS, record.tokens)

    def _view(self) -> Frozen:
        record = ModelRecord(
            settings=record_settings(self.settings),
            built_with=fingerprint(self._engine_settings) if self._engine else "",
            version=self.version,
            examples=list(self.examples.values()),
            aliases=dict(self.taxonomy.aliases),
            discovery=copy_as(DiscoveryRecord, self.discovery.saved()),
            forgotten=list(self._forgotten.ids),
            forgotten_at=dict(self._forgotten.times),
            tokens=list(self._tokens),
        )
        return Frozen(record, self._engine.save() if self._engine else {})

    def _tag(self, documents: Sequence[Document], explain: bool) -> tagging.Tagged:
        tagged = tagging.tag(self.engine, documents, self.answer_settings, self.version)
        if explain:
            for result, document in zip(tagged.results, tagged.read, strict=True):
                add_explanation(result, document, self.engine, self.examples)
        return tagged

    def _observations(
        self, documents: Sequence[Document], tagged: tagging.Tagged
    ) -> dict[int, Observe]:
        if self.settings.discovery.mode == "off":
            return {}
        events, separator = {}, self.settings.separator
        for position in tagged.novel:
            read, candidates = tagged.read[position], tagged.results[position].candidates
            if event := observation(documents[position], read, candidates, self.engine, separator):
                events[position] = event
        return events

    def _observe(self, event: Observe) -> Placement:
        # A forget or a label may have overtaken its text on another partition.
        is_taught = event.id in self.examples and not self.is_taken(event)
        if event.id in self._forgotten or is_taught or not event.words:
            return self.look_up(event)
        return self.discovery.observe(event)

    def _member(self, id: str) -> Document:
        member = self.discovery.member(id)
        return Document(id, member.text, member.title)

    def _sample(self, event: Sample) -> None:
        if self._engine:
            buckets = b"" if event.id in self._forgotten else event.buckets
            self._engine.sample(event.id, Sketch(buckets, event.clauses))

    def _stored(self, event: Relabel) -> Document:
        if self.is_clustered(event.id):
            return self._member(event.id)
        found = self.examples.get(event.id) or event
        return Document(event.id, found.text, found.title)

    def _displace(self, newcomer: Learn) -> None:
        """Keep the example that has the newcomer's id under another id."""
        earlier = self.examples[newcomer.id]
        latest = next(reversed(self.taxonomy.copies(earlier.id)))
        self.remove(earlier.id)
        self.remove(displaced_id(newcomer))  # It may be taking its id back.
        self.store(structs.replace(earlier, id=displaced_id(earlier)), earlier.labels)
        if latest != earlier.id and (later := self.examples.get(latest)):
            self.store(later, later.labels)  # Its label must stay the latest of this text.

    def _apply(self, event: Event) -> None:
        if isinstance(event, Configure):
            return self._configure(event)
        if isinstance(event, Compact):
            self.engine_fits = False
            return None
        if isinstance(event, Sample):
            return self._sample(event)
        if isinstance(event, Curation):
            if event.token in self._tokens:
                return None
            self._tokens.add(event.token)
        self.check(event)
        self.version += 1
        match event:
            case Learn():
                self.store(event, map(self.resolve, event.labels), event.keeps_unrelated)
            case Relabel():
                self.store(self._stored(event), [self.resolve(label) for label in event.labels])
            case Forget():
                self.discovery.release(event.id)
                displaced = [] if event.keeps_displaced else self.taxonomy.displaced(event.id)
                for id in (event.id, *displaced):
                    self.remove(id)
                self._forgotten.add(event)
                self.unsample(event.id)
            case Move() | Adopt() | Delete():
                curation.apply(self, event)
        return None

    def _configure(self, event: Configure) -> None:
        separator = self.settings.separator
        self.settings = self.discovery.settings = restore_settings(event.settings)
        self.answer_with(self._own_settings)
        if index_settings(self.settings) != index_settings(self._engine_settings):
            self.engine_fits = False
        self._evict(refit=True)
        if separator != self.settings.separator:
            curation.respell(self)

    def _evict(self, refit: bool) -> None:
        while self.settings.max_examples and len(self.examples) > self.settings.max_examples:
            self.remove(self.taxonomy.oldest_of_largest(), refit)


def warm_up() -> None:
    """Compile or load every kernel and the segmenter, so that no message has to wait for them."""
    model = Model()
    model.apply([Learn("1", "预热", ("warm",)), Forget("1")])
    model.judge([Document("2", "预热")])
    model.sample(Document("2", "预热"), 0)
