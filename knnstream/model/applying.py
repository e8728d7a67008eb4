"""What each event does to a model."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import (
    Adopt,
    Bookkeeping,
    Compact,
    Configure,
    Confirm,
    Curation,
    Delete,
    Event,
    Finish,
    Forget,
    Import,
    Labelling,
    Learn,
    Move,
    Observe,
    Refit,
    Relabel,
    Sample,
    SpotCheck,
    TermVectors,
    Undo,
    Vectors,
)
from knnstream.model import admission, curation
from knnstream.model.contents import Contents
from knnstream.model.records import ChangeRecord, SpotCheckRecord, restore_settings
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


def is_superseded(model: Contents, event: Labelling) -> bool:
    """Whether a forget or another label stands against this label, so that it teaches nothing."""
    return model.forgotten.is_late_copy(event) or model.is_outranked(with_text(model, event))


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
        return model.add_sample(event)
    if isinstance(event, TermVectors):
        return model.renew(event)
    if isinstance(event, Bookkeeping):
        return _keep_books(model, event)
    if isinstance(event, Curation):
        if event.token in model.changes.by_token:
            return None
        model.changes.add(ChangeRecord(event.token, "request"))
    check(model, event)
    model.version += 1
    match event:
        case Forget():
            model.discovery.release(event.id)
            displaced = [] if event.keeps_displaced else model.taxonomy.displaced(event.id)
            for id in (event.id, *displaced):
                model.remove(id)
            model.changes.forget(event.id)
            model.forgotten.add(event)
            model.unsample(event.id)
        case Move() | Adopt() | Delete():
            curation.apply(model, event)
            model.describe()
        case Vectors():
            model.add_vectors(event)
    return None


def _teach(model: Contents, event: Labelling) -> None:
    admission.check(model, event, ())
    taught, token = with_text(model, event), event.origin.token
    if model.is_outranked(taught):
        if taught.from_row:  # The row will repeat this label, with later times.
            model.overruled[taught.id] = taught.labels
        return
    model.version += 1
    labels, earlier = [model.resolve(label) for label in event.labels], model.examples.get(event.id)
    if token:
        if token not in model.changes.by_token:
            model.changes.add(ChangeRecord(token, "label", event.origin.at))
        with model.changes.recording(token):
            model.store(taught, labels, taught.keeps_unrelated)
    else:
        model.store(taught, labels, taught.keeps_unrelated)
    is_kept = isinstance(event, Relabel) and earlier and set(earlier.labels) == set(labels)
    if is_kept and event.id in model.examples and event.origin.source == "person":
        model.checks.kept[event.id] = None


def _keep_books(model: Contents, event: Bookkeeping) -> None:
    log, logged = model.changes, model.changes.by_token.get(event.id)
    match event:
        case Import() if not logged:
            facts = event.at, event.name, event.content
            log.add(ChangeRecord(event.id, "import", *facts, is_finished=not event.content))
        case Confirm() if logged:
            with log.recording(event.id):
                for id in filter(model.examples.__contains__, event.ids):
                    log.note(id, model.examples[id])
        case Finish() if logged and logged.kind == "import":
            logged.is_finished = True
        case Finish():
            log.add(ChangeRecord(event.id, "request", event.at, content=event.content))
        case Undo():
            with log.undoing():
                for id, before in log.take_back(event.id, event.ids).items():
                    model.version += 1
                    if before is None:
                        model.remove(id)
                    elif before != model.examples.get(id):
                        _restore(model, before)
        case SpotCheck() if event.id in model.examples:
            model.checks.add_spot_check(event.id, SpotCheckRecord(event.right, len(model.examples)))


def _restore(model: Contents, example: Learn) -> None:
    """Store it as a new example: as a correction, it would be taken for an exception."""
    present = model.examples.get(example.id)
    copies = model.taxonomy.copies(example.id) if present and present.text == example.text else ()
    was_latest = next(reversed(copies), None) == example.id
    model.remove(example.id)
    model.store(example, example.labels)
    if was_latest or example.id not in model.examples:
        return
    # Another example decided this text, and may be a correction that came after the undone change.
    others = [id for id in model.taxonomy.copies(example.id) if id != example.id]
    if others:
        model.store(latest := model.examples[others[-1]], latest.labels)


def _observe(model: Contents, event: Observe) -> Placement:
    # A forget or a label may have overtaken its text on another partition.
    is_taught = event.id in model.examples and not model.is_taken(event)
    if event.id in model.forgotten or is_taught or not event.words:
        return model.discovery.look_up(event)
    return model.discovery.observe(event)


def with_text(model: Contents, event: Labelling) -> Learn:
    """The label with the text that it is for, and that text's vector."""
    if isinstance(event, Learn):
        return event
    stored = model.examples.get(event.id)
    found = model.clustered_text(event.id) if model.is_clustered(event.id) else stored or event
    text = found.title, found.text
    vectors = [each.vector for each in (stored, event) if each and (each.title, each.text) == text]
    example = Learn(event.id, found.text, event.labels, found.title, origin=event.origin)
    return replace(example, keeps_unrelated=True, vector=max(vectors, key=len, default=b""))


def _configure(model: Contents, event: Configure) -> None:
    separator = model.settings.separator
    model.change_settings(restore_settings(event.settings), event.encoder)
    if separator != model.settings.separator:
        curation.respell(model)
    model.describe()
