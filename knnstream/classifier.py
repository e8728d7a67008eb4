"""The library's front door."""

import io
import os
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from knnstream.atomic import atomic_write
from knnstream.errors import InputError, SettingsError
from knnstream.events import FIRST, Document, Forget, Learn, Origin, Relabel, Source, addressed
from knnstream.messages import arguments
from knnstream.messages.arguments import Id, Labels, Text, Texts
from knnstream.messages.message import Message
from knnstream.messages.origins import now, read_origin
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.results import Category, Result, RisingTopic, TopicMessage, UndoSummary
from knnstream.review import history
from knnstream.review.accuracy import Accuracy, accuracy
from knnstream.review.groups import Group, Space, grouping
from knnstream.review.history import Change, ImportSummary, listing_imports, select, undoing_import
from knnstream.review.ranking import ReviewItem, reviewing
from knnstream.review.search import Example, ExampleDetail, search, show
from knnstream.review.survey import Suspect, surveying
from knnstream.rising.adoption import adoption
from knnstream.rising.watch import Watch, new_watch, observe
from knnstream.settings import ModelSettings
from knnstream.state.replica import ENTRY_EVENTS, Replica
from knnstream.state.snapshot import read_snapshot, write_snapshot
from knnstream.state.steps import finish
from knnstream.state.text_memory import DEFAULT_RECENT_TEXTS, RecentTexts, superseded_ids

Messages = Iterable[Id | Document | TopicMessage] | None
_BY_LIBRARY = Origin(via="library")


class Classifier:
    """A text tagger that learns one example at a time. It may be shared between threads.

    The keyword arguments are the keys of the config's `model` section. For `relabel`, it keeps
    the last `recent_texts` texts that it has observed; a saved file or a copy has none of them.
    A method's `question` names one of the further `questions`, in place of the first.

    >>> classifier = Classifier()
    >>> _ = classifier.learn_one("退款什么时候到账", "售后/退款")
    >>> _ = classifier.learn_one("快递三天没有更新", "物流/延误")
    >>> classifier.tag_one("退款多久能到账").label
    '售后/退款'
    >>> classifier.tag_one("量子纠缠实验").status
    'unknown'
    """

    _watch: Watch | None  # From the first `observe_*` on.

    def __init__(self, *, recent_texts: int = DEFAULT_RECENT_TEXTS, **settings: Any) -> None:
        self._start(_in_memory(Model(ModelSettings().updated(settings)), recent_texts))

    @classmethod
    def from_pipeline(cls, pipeline: Pipeline) -> Self:
        """A classifier on any state. `knnstream_daemon.connect` makes one on a file or Redis."""
        classifier = cls.__new__(cls)
        classifier._start(pipeline)
        return classifier

    @property
    def model(self) -> Model:
        return self._pipeline.model

    def close(self) -> None:
        """For a live state: write any snapshot due, and disconnect, as leaving a `with` does."""
        with self._lock:
            self._pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        with self._reading():
            return len(self.model.examples)

    def __getstate__(self) -> tuple[bytes, int]:
        """A pickle or a copy holds a snapshot, and so shares nothing with the original."""
        with self._reading():
            saved = self.model.saved()
        snapshot = io.BytesIO()
        write_snapshot(saved, snapshot)
        return snapshot.getvalue(), getattr(self._pipeline.memory, "limit", DEFAULT_RECENT_TEXTS)

    def __setstate__(self, state: tuple[bytes, int]) -> None:
        snapshot, recent_texts = state
        self._start(_in_memory(read_snapshot(io.BytesIO(snapshot))[0], recent_texts))

    def learn_one(
        self,
        text: Text,
        label: Labels,
        id: Id | None = None,
        title: str = "",
        *,
        by: str = "",
        source: Source = "person",
        question: str | None = None,
    ) -> str:
        """Store an example, as a labelled message does. Return the id, by default the text's.

        `by` says who gave the label. That of a `machine` never overrules that of a `person`.

        >>> classifier = Classifier()
        >>> _ = classifier.learn_one("退款什么时候到账", "售后/退款", by="support")
        >>> _ = classifier.learn_one("退款什么时候到账", "物流", source="machine")
        >>> classifier.tag_one("退款什么时候到账").label
        '售后/退款'
        """
        ids = None if id is None else [id]
        return self.learn_many(
            [text], [label], ids, [title], by=by, source=source, question=question
        )[0]

    def learn_many(
        self,
        texts: Texts,
        labels: Iterable[Labels],
        ids: Iterable[Id] | None = None,
        titles: Iterable[str] | None = None,
        *,
        import_name: str | None = None,
        by: str = "",
        source: Source = "person",
        question: str | None = None,
    ) -> list[str]:
        """Learn in the order given. If one example is refused, none is learned.

        With an `import_name`, they are listed by `imports` and can be undone together.
        """
        texts = arguments.ordered("texts", texts)
        found = arguments.storable_documents(texts, ids, titles, self.model.settings.fields)
        labels = arguments.one_per_text("labels", labels, found, flat=False)
        origin, separator = read_origin(by, source, ("by", "source")), self.model.settings.separator
        origin = replace(origin, at=now(), via="library")
        events = [
            Learn(e.id, e.text, arguments.labels_of(label, separator), e.title, origin=origin)
            for e, label in zip(found, labels, strict=True)
        ]
        events = [addressed(each, question or FIRST) for each in events]
        with self._changing():
            if import_name is None:
                self._pipeline.teach(events)
            else:
                checked = self._pipeline.checked(events)
                steps = self._pipeline.importing(checked, import_name, "", {}, ENTRY_EVENTS, origin)
                finish(steps)
        return [event.id for event in events]

    def relabel(
        self,
        id: Id,
        label: Labels,
        *,
        by: str = "",
        source: Source = "person",
        question: str | None = None,
    ) -> None:
        """Give `label` to an example, or teach it for a text that `observe_*` saw lately.

        >>> classifier = Classifier()
        >>> _ = classifier.observe_one("退款什么时候到账", id="t-17")
        >>> classifier.relabel("t-17", "售后/退款")
        >>> classifier.tag_one("退款什么时候到账").label
        '售后/退款'
        """
        labels = arguments.labels_of(label, self.model.settings.separator)
        origin = replace(read_origin(by, source, ("by", "source")), via="library")
        with self._changing():
            event = Relabel(arguments.clean_id(id), labels, origin=origin)
            outcome = self._pipeline.process([Message(None, addressed(event, question or FIRST))])
        if outcome.refused:
            raise InputError(str(outcome.refused[0]))

    def forget(self, id: Id) -> bool:
        """Remove an example or an observed text. Return whether there was one."""
        id, memory = arguments.clean_id(id), self._pipeline.memory
        with self._changing():
            stored = self.model.holds(id) or (memory is not None and bool(memory.recall([id])))
            if self._watch:
                self._watch.erase({id})
            if id:
                self._pipeline.teach([Forget(id, origin=_BY_LIBRARY)])
        return stored

    def tag_one(
        self, text: Text, title: str = "", explain: bool = False, *, question: str | None = None
    ) -> Result:
        document = arguments.document(text, title, self.model.settings.fields)
        with self._reading():
            return self.model.of(question).tag([document], explain)[0]

    def tag_many(
        self,
        texts: Texts,
        titles: Iterable[str] | None = None,
        explain: bool = False,
        *,
        question: str | None = None,
    ) -> list[Result]:
        """Tag without changing the model. With a `question`, the results are of that one alone."""
        documents = arguments.documents(texts, titles, self.model.settings.fields)
        with self._reading():
            return self.model.of(question).tag(documents, explain)

    def observe_one(self, text: Text, id: Id | None = None, title: str = "") -> Result:
        return self.observe_many([text], None if id is None else [id], [title])[0]

    def observe_many(
        self,
        texts: Texts,
        ids: Iterable[Id] | None = None,
        titles: Iterable[str] | None = None,
    ) -> list[Result]:
        """Tag, let the novel texts cluster into discovered categories, and notice what rises."""
        documents = arguments.storable_documents(texts, ids, titles, self.model.settings.fields)
        with self._changing():
            self._watch = self._watch or new_watch(self.model)
            messages = [Message(document) for document in documents]
            outcome = self._pipeline.process(messages)
            observe(self._watch, messages, outcome, time.time())
            self._pipeline.catch_up_with_traffic(len(messages))
        return [result for result in outcome.results if result is not None]

    def categories(self, *, question: str | None = None) -> list[Category]:
        with self._reading():
            return self.model.of(question).categories()

    def rising(self) -> list[RisingTopic]:
        """The topics that are rising among the observed texts, and then those that have ended."""
        with self._reading():
            return self._watch.topics.views(self.model.resolve) if self._watch else []

    def accuracy(self, *, question: str | None = None) -> Accuracy:
        """How often it was right on the random picks labelled in Review: now, and by week."""
        with self._reading():
            return accuracy(self.model.of(question))

    def groups(
        self, texts: Texts, count: int | None = None, ids: Iterable[Id] | None = None
    ) -> list[Group]:
        """The subjects among the texts, the largest first. It needs no labels, and changes nothing.

        >>> texts = ["my parcel is late", "reset my password", "the parcel is late again"]
        >>> [(each.name, sorted(each.ids)) for each in Classifier().groups(texts, 2, [1, 2, 3])]
        [('parcel is late', ['1', '3']), ('reset my password', ['2'])]
        """
        documents = arguments.storable_documents(texts, ids, None, self.model.settings.fields)
        with self._reading():
            return finish(grouping(Space(self.model, self.model.encoding), documents, count))

    def review(
        self,
        texts: Texts,
        limit: int = 20,
        ids: Iterable[Id] | None = None,
        titles: Iterable[str] | None = None,
        *,
        question: str | None = None,
    ) -> list[ReviewItem]:
        """The `limit` texts that are most worth labelling, best first.

        >>> classifier = Classifier()
        >>> _ = classifier.learn_one("退款什么时候到账", "售后/退款")
        >>> texts = ["退款什么时候到账？", "快递三天没有更新", "快递三天没有更新！"]
        >>> [item.text for item in classifier.review(texts)]
        ['快递三天没有更新']
        """
        documents = arguments.storable_documents(texts, ids, titles, self.model.settings.fields)
        with self._reading():
            return finish(reviewing(self.model.of(question), documents, limit))

    def search(
        self,
        query: str = "",
        label: str | None = None,
        limit: int = 50,
        offset: int = 0,
        *,
        question: str | None = None,
    ) -> list[Example]:
        """The examples at or below `label` that hold each word of the query, the latest first."""
        name = None if label is None else arguments.label_name(label)
        with self._reading():
            return search(self.model.of(question), query, name, offset, limit).examples

    def show(self, id: Id, *, question: str | None = None) -> ExampleDetail:
        """One example, with those that are most like it."""
        with self._reading():
            return show(self.model.of(question), arguments.clean_id(id))

    def suspects(self, limit: int | None = None, *, question: str | None = None) -> list[Suspect]:
        """The examples whose labels look wrong, the likeliest first."""
        with self._reading():
            model = self.model.of(question)
            return finish(surveying(model)).open_suspects(model, limit)

    def history(
        self,
        id: Id | None = None,
        *,
        by: str | None = None,
        since: str | None = None,
        question: str | None = None,
    ) -> list[Change]:
        """The changes of one example or of all, the latest first. `since` is as in the command."""
        selection, id = select(by=by, since=since, question=question), arguments.clean_id(id)
        with self._reading():
            return history.history(self.model, selection, id).changes

    def undo(
        self,
        *changes: str,
        by: str | None = None,
        source: Source | None = None,
        since: str | None = None,
        question: str | None = None,
        dry_run: bool = False,
    ) -> UndoSummary:
        """Take back these changes, or all by a person or a source. Others' later work stands.

        >>> classifier = Classifier()
        >>> _ = classifier.learn_one("退款什么时候到账", "售后/退款", by="support")
        >>> _ = classifier.learn_one("退款什么时候到账", "物流", by="trainee")
        >>> classifier.undo(by="trainee").to_restore, classifier.tag_one("退款什么时候到账").label
        (1, '售后/退款')
        """
        selection = select(changes, by, source, since, question)
        with self._changing():
            if dry_run:
                return finish(history.previewing_undo(self.model, selection))
            return finish(history.undoing(self._pipeline, selection, _BY_LIBRARY))

    def imports(self) -> list[ImportSummary]:
        """The imports that can be undone, the latest first."""
        with self._reading():
            return finish(listing_imports(self.model))

    def undo_import(self, id: str) -> ImportSummary:
        """Remove what an import added and bring back what it replaced. Later corrections stand.

        >>> classifier = Classifier()
        >>> _ = classifier.learn_one("退款什么时候到账", "售后/退款")
        >>> _ = classifier.learn_many(["退款什么时候到账"], ["物流"], import_name="March")
        >>> _ = classifier.undo_import(classifier.imports()[0].id)
        >>> classifier.tag_one("退款什么时候到账").label
        '售后/退款'
        """
        with self._changing():
            return finish(undoing_import(self._pipeline, id, _BY_LIBRARY))

    def rename(
        self,
        source: str,
        target: str,
        leave_out: Iterable[Id] = (),
        only: Messages = None,
        *,
        question: str | None = None,
    ) -> None:
        """Move a subtree, or adopt a discovered category or a rising topic.

        Give the messages that you have read, or their ids, as `only`: others may have come since.
        """
        self._move(source, target, leave_out, only, question, merging=False)

    def merge(
        self,
        source: str,
        target: str,
        leave_out: Iterable[Id] = (),
        only: Messages = None,
        *,
        question: str | None = None,
    ) -> None:
        self._move(source, target, leave_out, only, question, merging=True)

    def split(self, label: str, into: Iterable[str], *, question: str | None = None) -> None:
        """Replace a category by several. Its examples follow the labels that you give to those.

        >>> classifier = Classifier()
        >>> texts = ["退款多久到账", "退款还没到账", "换货怎么申请", "想申请换货"]
        >>> _ = classifier.learn_many(texts, ["售后"] * 4, ids=range(4))
        >>> classifier.split("售后", ["退款", "换货"])
        >>> classifier.relabel(0, "退款")
        >>> classifier.relabel(2, "换货")
        >>> classifier.tag_one("想申请换货").label
        '换货'
        """
        names = [arguments.label_name(each) for each in arguments.as_list("into", into)]
        with self._changing():
            event = self.model.of(question).split(
                arguments.label_name(label), names, uuid.uuid4().hex
            )
            finish(self._pipeline.curating(event, _BY_LIBRARY))

    def delete(self, label: str, *, question: str | None = None) -> None:
        """Delete a subtree with its examples, or a discovered category."""
        with self._changing():
            event = self.model.of(question).delete(arguments.label_name(label), uuid.uuid4().hex)
            if self._watch:
                self._watch.erase(set(superseded_ids(self.model, [event])))
            finish(self._pipeline.curating(event, _BY_LIBRARY))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a snapshot that only its owner may read. A failure leaves `path` as it was."""
        with self._reading():
            saved = self.model.saved()
        with atomic_write(path) as file:
            write_snapshot(saved, file)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        recent_texts: int = DEFAULT_RECENT_TEXTS,
        **settings: Any,
    ) -> Self:
        """Read a snapshot with the settings it was saved with, except for those given."""
        with Path(path).open("rb") as file:
            model, _ = read_snapshot(file)
        classifier = cls.from_pipeline(_in_memory(model, recent_texts))
        if model.encoding and "encoder" not in settings:
            model.encoding.load()  # Other files under its name are an error, not a wish to change.
        model.reconfigure(model.settings.updated(settings))
        return classifier

    def _start(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._watch = None
        self._lock = threading.Lock()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._lock:
            self._pipeline.replica.catch_up()
            yield

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._reading():
            try:
                yield
                self._pipeline.settle()
            except KeyboardInterrupt:
                self._pipeline.recover()
                raise

    def _move(
        self,
        source: str,
        target: str,
        leave_out: Iterable[Id],
        only: Messages,
        question: str | None,
        merging: bool,
    ) -> None:
        names = arguments.label_name(source), arguments.label_name(target)
        ids = [arguments.clean_id(id) for id in arguments.as_list("leave_out", leave_out)]
        chosen = None if only is None else list(map(_member, arguments.as_list("only", only)))
        with self._changing():
            model = self.model.of(question)
            if self._watch and not question and (topic := self._watch.topics.by_id.get(names[0])):
                shown = topic.view(self._watch.topics.clock)
                events = adoption(self.model, shown, names[1], ids, chosen, merging, _BY_LIBRARY)
                self._pipeline.teach(events)
                self._watch.topics.note_adoption(topic.id, events)
                return
            plan = model.merge if merging else model.rename
            finish(
                self._pipeline.curating(plan(*names, uuid.uuid4().hex, ids, chosen), _BY_LIBRARY)
            )


def _member(given: Id | Document | TopicMessage) -> str | Document:
    if isinstance(given, Document | TopicMessage):
        return Document(given.id, given.text, given.title)
    return arguments.clean_id(given)


def _in_memory(model: Model, recent_texts: int) -> Pipeline:
    if not isinstance(recent_texts, int) or recent_texts < 0:
        raise SettingsError("recent_texts must be a whole number, 0 or more")
    memory = RecentTexts(recent_texts)
    return Pipeline(Replica.scratch(model, memory), memory=memory)
