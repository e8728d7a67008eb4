"""What a model holds, and the small steps that events are made of.

Each step keeps the examples, the novel clusters and the engine in agreement with each other.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from msgspec import structs

from knnstream.engine.engine import Engine, Traffic
from knnstream.engine.fingerprint import fingerprint, index_settings
from knnstream.events import FIRST, Document, EncoderRecord, Learn, Sample, TermVectors, Vectors
from knnstream.model.catalog import Catalog
from knnstream.model.changes import ChangeLog, version_key
from knnstream.model.descriptions import described
from knnstream.model.discovery.lifecycle import Discovery, SavedDiscovery
from knnstream.model.discovery.subjects import Subjects
from knnstream.model.encoding import Encoding, text_checksum
from knnstream.model.forgotten import REMEMBERED_IDS, ForgottenIds, Recent
from knnstream.model.records import (
    DiscoveryRecord,
    ModelRecord,
    SpotCheckRecord,
    copy_as,
    record_settings,
    restore_settings,
)
from knnstream.model.reused_ids import Text, displaced_id, is_edit
from knnstream.model.saved import SavedModel
from knnstream.model.splitting import OpenSplit
from knnstream.model.taxonomy import Taxonomy
from knnstream.settings import ModelSettings
from knnstream.text import Analyzer

MAX_SPOT_CHECKS = 10_000
_REBUILD_STEP = 64  # Examples between two reports of progress.

# Is told how many examples have been indexed, and how many there are.
Progress = Callable[[int, int], None]


class Checks:
    """What people have checked, by an example's id. It holds while that example is unchanged."""

    def __init__(self, spot_checks: Mapping[str, SpotCheckRecord], kept: Iterable[str]) -> None:
        self.spot_checks = dict(spot_checks)  # Oldest first.
        self.kept = dict.fromkeys(kept)  # Examples that were given the labels that they had.

    def add_spot_check(self, id: str, check: SpotCheckRecord) -> None:
        self.spot_checks[id] = check
        if len(self.spot_checks) > MAX_SPOT_CHECKS:
            del self.spot_checks[next(iter(self.spot_checks))]

    def discard(self, id: str) -> None:
        self.spot_checks.pop(id, None)
        self.kept.pop(id, None)


class Contents:
    """The examples, categories and novel texts, and an engine that is derived from the examples.

    Events need no engine, so one that another version saved is not rebuilt until it is used.
    After a change of the index's settings the old engine goes on, until `rebuild` is called.

    Each further question has contents of its own. Those share the sample of the traffic, the
    forgotten ids and the encoder with the `first`, and are built and saved with it.
    """

    def __init__(self, record: ModelRecord, question: str = FIRST, first: Self | None = None):
        self.question = question
        self.questions: dict[str, Self] = {}  # The further ones.
        self.settings, self.version = restore_settings(record.settings), record.version
        self.taxonomy = Taxonomy(record.examples, record.aliases)
        self.examples: Mapping[str, Learn] = self.taxonomy.examples
        forgotten = record.forgotten, record.forgotten_at, record.barred_rows
        self.forgotten: ForgottenIds = first.forgotten if first else ForgottenIds(*forgotten)
        self.changes = ChangeLog(record.changes)
        self.undone = Recent(REMEMBERED_IDS, record.undone)  # Ids whose label an undo took back.
        self._splits: tuple[int, list[OpenSplit]] = 0, []
        self.checks = Checks(record.spot_checks, record.kept)
        # What a corrected example's labels were at first. A table's row may still have those.
        self.overruled = dict(record.overruled)
        self.encoding: Encoding = (
            first.encoding if first else Encoding(self.settings, record.encoder)
        )
        self.traffic: Traffic = first.traffic if first else Traffic(record.traffic)
        self.discovery = self._new_discovery(record.discovery, record.encoder.dimensions)
        self.engine_fits = False  # Whether there is an engine, built for the present settings.
        self._engine: Engine | None = None
        self._engine_settings: ModelSettings = first._engine_settings if first else self.settings

    @property
    def by_question(self) -> dict[str, Self]:
        """These contents, and then those of the further questions."""
        return {FIRST: self, **self.questions}

    def of(self, question: str | None) -> Self:
        """The contents of one question. Without a name, that is the first."""
        if question and question not in self.questions:
            self.settings.of(question)  # It says why.
        return self.questions[question] if question else self

    @property
    def taught(self) -> dict[str, set[str]]:
        """The categories that each question has examples of."""
        return {name: {*own.taxonomy.members} for name, own in self.by_question.items()}

    @property
    def fewest_examples(self) -> int:
        """Of any question. The traffic is learned from for as long as it can help one of them."""
        return min(len(each.examples) for each in self.by_question.values())

    @property
    def engine(self) -> Engine:
        return self._engine or self.rebuild()

    @property
    def has_engine(self) -> bool:
        return self._engine is not None

    @property
    def is_fitted(self) -> bool:
        """Whether the engine has no work left over for `Refit` events."""
        return all(each.is_fitted() for each in self._engines())

    @property
    def catalog(self) -> Catalog:
        waiting = [each.old for each in self.splits if each.old in self.taxonomy.members]
        labels = self.successors([*waiting, *described(self.settings)])
        return Catalog(self.taxonomy, self.discovery, labels)

    @property
    def splits(self) -> list[OpenSplit]:
        log, separator = self.changes, self.settings.separator
        if self._splits[0] != log.category_changes:
            found = [(e, e.curation) for e in log.section("category") if e.curation]
            splits = [OpenSplit(*each, log, separator) for each in found if each[1].into]
            self._splits = log.category_changes, splits
        return self._splits[1]

    def successors(self, labels: Iterable[str]) -> list[str]:
        """As `resolve`, but a category that has been split gives way to its halves."""
        found = dict.fromkeys(map(self.resolve, labels))
        for split in self.splits:
            if split.old in found:
                found |= dict.fromkeys(split.labels)
        return [each for each in found if not self.is_split(each)]

    def is_split(self, label: str) -> bool:
        return any(each.replaces(label) for each in self.splits)

    def resolve(self, label: str) -> str:
        return self.taxonomy.resolve(label, self.settings.separator)

    def is_taken(self, text: Text) -> bool:
        """Whether an example with an unrelated text has this text's id."""
        return text.id in self.examples and not is_edit(self.examples[text.id], text)

    def is_outranked(self, taught: Learn) -> bool:
        """Whether the example that this one would replace has a label that stands against it."""
        is_apart = taught.keeps_unrelated and self.is_taken(taught)
        stored = self.examples.get(displaced_id(taught) if is_apart else taught.id)
        if stored is None:
            return False
        given = stored.origin.given or stored.origin
        for split in self.splits:
            if split.is_repeat(stored, taught, labels := {*map(self.resolve, taught.labels)}):
                return True
            if split.has(stored) and not labels.isdisjoint(split.labels):
                return given.is_later_than(taught.origin)  # A machine, too, may say which half.
        return given.outranks(taught.origin)

    def is_clustered(self, id: str) -> bool:
        return id in self.discovery.clusters.by_member

    def is_forgotten(self, id: str) -> bool:
        return id in self.forgotten

    def clustered_text(self, id: str) -> Document:
        member = self.discovery.member(id)
        return Document(id, member.text, member.title)

    def store(self, taught: Learn, labels: Iterable[str], keep_unrelated: bool = True) -> None:
        """Add or replace an example."""
        example = Learn(
            taught.id,
            taught.text,
            tuple(dict.fromkeys(labels)),
            taught.title,
            from_row=taught.from_row,
            vector=taught.vector if taught.vector and self.encoding.is_own(taught.vector) else b"",
            row_key=taught.row_key,
            column_sizes=taught.column_sizes,
            origin=taught.origin,
        )
        if (former := self.taxonomy.by_row_key.get(example.row_key, example.id)) != example.id:
            self.remove(former)  # The row has got another id.
        if keep_unrelated and self.is_taken(example):
            if self.examples[example.id].origin.is_later_than(example.origin):
                example = structs.replace(example, id=displaced_id(example))
            else:
                self._displace(example)
        if earlier := self.examples.get(example.id):
            example = _of_the_same_row(example, earlier)
        self._note_change(example.id)
        is_new = example.id not in self.examples
        is_clustered = self.is_clustered(example.id)
        if is_clustered and (is_new or is_edit(self.clustered_text(example.id), example)):
            self.discovery.release(example.id)
        if not is_new:
            self._note_correction(example)
            self.taxonomy.remove(example.id)
        self.forgotten.discard(example.id)
        self.taxonomy.add(example)
        self._note_label(example)
        if self._engine:
            self._engine.learn(example)
        self._evict()

    def replace_labels(self, labels_by_id: Mapping[str, Iterable[str]]) -> None:
        """Relabel examples for curation, which must not make one copy of a text the latest."""
        for example in self.taxonomy.relabel(labels_by_id):
            if self._engine:
                self._engine.relabel(example)

    def rename_label(self, old: str, new: str) -> None:
        """Give one category another label. If examples have that one, the two become one."""
        self.taxonomy.rename(old, new)
        if self._engine:
            self._engine.rename(old, new)

    def remove(self, id: str) -> None:
        if id in self.examples:
            self._note_change(id)
            self.overruled.pop(id, None)
            self.taxonomy.remove(id)
            if self._engine:
                self._engine.forget(id)

    def add_sample(self, event: Sample) -> None:
        self.traffic.add(Sample("", b"") if event.id in self.forgotten else event)
        if self.traffic.until_step(self.fewest_examples) <= 0:
            self._change_traffic(lambda: self.traffic.step(self.fewest_examples))

    def renew(self, event: TermVectors) -> None:
        if event.generation > self.traffic.generation:
            self._change_traffic(lambda: self.traffic.renew(self.without_forgotten(event)))

    def without_forgotten(self, event: TermVectors) -> TermVectors:
        kept = {id: each for id, each in event.messages.items() if id not in self.forgotten}
        return structs.replace(event, messages=kept)

    def unsample(self, id: str) -> None:
        if id in self.traffic:
            self._change_traffic(lambda: self.traffic.discard(id))

    def add_vectors(self, event: Vectors) -> None:
        for id, (checksum, vector) in event.by_id.items():
            example = self.examples.get(id)
            is_due = example and not example.vector and text_checksum(example) == checksum
            if is_due and self.encoding.is_own(vector):
                self.taxonomy.set_vector(id, vector)
                if self._engine:
                    self._engine.add_vector(self.examples[id])

    def stop_drift(self, label: str) -> None:
        """For a category that is split, or the half that is labelled first would inherit it all."""
        if self._engine:
            self._engine.stop_drift(label)

    def describe(self) -> None:
        """Bring the engine's descriptions up to date, after a change of settings or of labels."""
        if self._engine:
            self._engine.describe(self._descriptions())

    def change_settings(self, settings: ModelSettings, encoder: EncoderRecord) -> None:
        self.settings = self.discovery.settings = settings
        if encoder.identity != self.encoding.record.identity:
            for id in self.examples:
                self.taxonomy.set_vector(id, b"")
            if self._engine:
                self._engine.change_encoder(encoder.dimensions)
            clustered = self.discovery.record()
            for cluster in clustered.clusters:
                cluster.members[:] = [structs.replace(m, meaning=b"") for m in cluster.members]
            self.discovery = self._new_discovery(clustered, encoder.dimensions)
        self.encoding = Encoding(settings, encoder)
        if index_settings(settings) != index_settings(self._engine_settings):
            self.engine_fits = False
        self._evict()

    def rebuild(self, progress: Progress | None = None) -> Engine:
        """Derive a new engine from the examples, in their order. So does each further question."""
        self._engine, self.engine_fits, self._engine_settings = None, False, self.settings
        for other in self.questions.values():
            other.rebuild(progress)
        engine, total = self._new_engine(), len(self.examples)
        engine.describe(self._descriptions())
        for done, example in enumerate(self.examples.values()):
            if progress and done % _REBUILD_STEP == 0:
                engine.flush()
                progress(done, total)
            engine.learn(example)
        while not engine.is_fitted():
            engine.refit()
            if progress:
                progress(total - 1, total)
        if progress:
            progress(total, total)
        self._use(engine)
        return engine

    def flush(self) -> None:
        """Let what has been learned take effect."""
        for engine in self._engines():
            engine.flush()

    def refit(self) -> None:
        """Do one slice of the fitting that is due."""
        for engine in self._engines():
            if not engine.is_fitted():
                engine.refit()

    def _change_traffic(self, change: Callable[[], float | None]) -> None:
        """`change` may return the share of the window that it changed."""
        self.flush()  # Or what is queued would depend on where a batch was cut.
        changed = change()
        for engine in self._engines():
            engine.follow_traffic(changed or 0.0)

    def _engines(self) -> list[Engine]:
        return [each._engine for each in self.by_question.values() if each._engine]

    def _note_change(self, id: str) -> None:
        self.changes.note(id, self.examples.get(id))
        self.checks.discard(id)
        if id in self.examples:
            self._note_label(self.examples[id])

    def _note_label(self, example: Learn) -> None:
        """Count a person's label that comes or goes for the splits that learn from it."""
        for split in self.splits if example.origin.source == "person" else ():
            split.record.labelled += any(each in split.labels for each in example.labels)

    def _note_correction(self, example: Learn) -> None:
        first = self.overruled.pop(example.id, self.examples[example.id].labels)
        if not example.from_row and set(first) != set(example.labels):
            self.overruled[example.id] = first

    def _new_discovery(self, record: DiscoveryRecord, dimensions: int) -> Discovery:
        subjects = Subjects(self.traffic, Analyzer(self.settings), dimensions)
        return Discovery(self.settings, self.taxonomy, copy_as(SavedDiscovery, record), subjects)

    def _new_engine(self, saved: Mapping[str, Any] | None = None) -> Engine:
        dimensions = self.encoding.record.dimensions
        return Engine(self._engine_settings, self.examples, self.traffic, dimensions, saved)

    def _descriptions(self) -> list[Learn]:
        vectors = self.encoding.record.descriptions
        return [
            Learn(label, text, (self.resolve(label),), vector=vectors.get(text, b""))
            for label, text in described(self.settings).items()
            if not self.is_split(self.resolve(label))
        ]

    def _evict(self) -> None:
        while self.settings.max_examples and len(self.examples) > self.settings.max_examples:
            self.remove(self.taxonomy.oldest_of_largest())

    def _use(self, engine: Engine) -> None:
        self._engine, self.engine_fits = engine, True

    def _displace(self, newcomer: Learn) -> None:
        """Keep the example that has the newcomer's id under another id."""
        earlier = self.examples[newcomer.id]
        latest = next(reversed(self.taxonomy.copies(earlier.id)))
        self.remove(earlier.id)
        self.remove(displaced_id(newcomer))  # It may be taking its id back.
        was_paused, self.changes.is_paused = self.changes.is_paused, True
        displaced = structs.replace(earlier, id=displaced_id(earlier))
        for former in (each.record.moved for each in self.splits if each.has(earlier)):
            former[version_key(displaced)] = former[version_key(earlier)]
        self.store(displaced, earlier.labels)
        if latest != earlier.id and (later := self.examples.get(latest)):
            self.store(later, later.labels)  # Its label must stay the latest of this text.
        self.changes.is_paused = was_paused

    def _view(self) -> SavedModel:
        record, engine = self._own_view()
        record = structs.replace(
            record,
            forgotten=list(self.forgotten.ids),
            forgotten_at=dict(self.forgotten.times),
            barred_rows=list(self.forgotten.barred_rows),
            traffic=self.traffic.saved(),
        )
        view = SavedModel(record, engine)
        for name, other in self.questions.items():
            view = view.with_question(name, other._own_view())
        return view

    def _own_view(self) -> SavedModel:
        record = ModelRecord(
            settings=record_settings(self.settings),
            built_with=fingerprint(self._engine_settings) if self._engine else "",
            version=self.version,
            examples=list(self.examples.values()),
            aliases=dict(self.taxonomy.aliases),
            discovery=self.discovery.record(),
            changes=self.changes.saved(),
            spot_checks=dict(self.checks.spot_checks),
            kept=list(self.checks.kept),
            undone=list(self.undone),
            encoder=self.encoding.record,
            overruled=dict(self.overruled),
        )
        return SavedModel(record, self._engine.save() if self._engine else {})


def _of_the_same_row(example: Learn, earlier: Learn) -> Learn:
    """A correction does not know which row the example came from, so that is carried over."""
    is_same = (example.title, example.text) == (earlier.title, earlier.text)
    sizes = example.column_sizes or (earlier.column_sizes if is_same else ())
    return structs.replace(example, row_key=example.row_key or earlier.row_key, column_sizes=sizes)
