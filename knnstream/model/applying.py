"""What each event does to a model."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import (
    Adopt,
    Bookkeeping,
    Compact,
    Configure,
    Curation,
    Delete,
    Event,
    Forget,
    Labelling,
    Learn,
    Move,
    Observe,
    Refit,
    Relabel,
    Sample,
    Vectors,
)
from knnstream.model import admission, bookkeeping, curation
from knnstream.model.contents import Contents
from knnstream.model.records import restore_settings
from knnstream.results import Placement


def apply(model: Contents, events: Iterable[Event]) -> list[Placement]:
    """Return a placement for each Observe. Skip events that no longer make sense."""
    placements = []
    for event in events:
        if isinstance(event, Observe):
            placements.append(_observe(model, event))
        elif not model.forgotten.is_late_copy(event):
            try:
                _apply(model, event)
            except InputError:
                continue
    if model.has_engine:
        model.engine.flush()
    return placements


def check(model: Contents, event: Event, pending: Collection[str] = ()) -> None:
    """Say why the event would be skipped. `pending` holds labels that are yet to be applied."""
    if isinstance(event, Labelling):
        admission.check(model, event, pending)
    elif isinstance(event, Curation):
        curation.check(model, event)


def _apply(model: Contents, event: Event) -> None:
    if isinstance(event, Labelling):  # By far the commonest, so they come first.
        return _teach(model, event)
    if isinstance(event, Configure):
        return _configure(model, event)
    if isinstance(event, Compact):
        model.engine_fits = False
        return None
    if isinstance(event, Refit):
        return model.engine.refit() if model.has_engine else None
    if isinstance(event, Sample):
        return _sample(model, event)
    if isinstance(event, Bookkeeping):
        return bookkeeping.apply(model, event)
    if isinstance(event, Curation):
        if event.token in model.tokens:
            return None
        model.tokens.add(event.token)
    check(model, event)
    model.version += 1
    match event:
        case Forget():
            model.discovery.release(event.id)
            displaced = [] if event.keeps_displaced else model.taxonomy.displaced(event.id)
            for id in (event.id, *displaced):
                model.remove(id)
            model.import_log.forget(event.id)
            model.forgotten.add(event)
            model.unsample(event.id)
        case Move() | Adopt() | Delete():
            curation.apply(model, event)
            model.describe()
        case Vectors():
            model.add_vectors(event)
    return None


def _teach(model: Contents, event: Labelling) -> None:
    if event.imported:
        with model.import_log.importing(event.imported):
            return _teach(model, replace(event, imported=""))
    admission.check(model, event, ())
    model.version += 1
    labels = [model.resolve(label) for label in event.labels]
    if isinstance(event, Learn):
        model.store(event, labels, event.keeps_unrelated)
        return None
    earlier = model.examples.get(event.id)
    model.store(_stored(model, event), labels)
    if earlier and set(earlier.labels) == set(labels) and event.id in model.examples:
        model.checks.kept[event.id] = None
    return None


def _observe(model: Contents, event: Observe) -> Placement:
    # A forget or a label may have overtaken its text on another partition.
    is_taught = event.id in model.examples and not model.is_taken(event)
    if event.id in model.forgotten or is_taught or not event.words:
        return model.discovery.look_up(event)
    return model.discovery.observe(event)


def _sample(model: Contents, event: Sample) -> None:
    if model.has_engine:
        buckets = b"" if event.id in model.forgotten else event.buckets
        model.engine.sample(Sample(event.id, buckets, event.clauses))


def _stored(model: Contents, event: Relabel) -> Learn:
    """The text that a label is for, with its vector."""
    stored = model.examples.get(event.id)
    found = model.clustered_text(event.id) if model.is_clustered(event.id) else stored or event
    text = found.title, found.text
    vectors = [each.vector for each in (stored, event) if each and (each.title, each.text) == text]
    return Learn(event.id, found.text, (), found.title, vector=max(vectors, key=len, default=b""))


def _configure(model: Contents, event: Configure) -> None:
    separator = model.settings.separator
    model.change_settings(restore_settings(event.settings), event.encoder)
    if separator != model.settings.separator:
        curation.respell(model)
    model.describe()
