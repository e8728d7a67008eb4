"""What each event does to a model."""

import zlib
from collections.abc import Collection, Iterable

from msgspec import msgpack
from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import (
    FIRST,
    Adopt,
    Assign,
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
    Origin,
    Refit,
    Relabel,
    Sample,
    Split,
    SpotCheck,
    TermVectors,
    Undo,
    Undone,
    Vectors,
)
from knnstream.model import admission, curation, undoing
from knnstream.model.changes import section_of
from knnstream.model.contents import Contents
from knnstream.model.questions import label_parts, parts, with_text
from knnstream.model.records import SpotCheckRecord, restore_settings
from knnstream.results import Placement


def apply(model: Contents, events: Iterable[Event]) -> list[Placement]:
    """Return a placement for each Observe. Skip events that no longer make sense."""
    placements = []
    for event in events:
        if isinstance(event, Observe):
            placements.append(_observe(model, event))
        elif not model.forgotten.is_late_copy(event):
            if model.questions or event.question:
                _apply_parts(model, event)
            else:
                _try(model, event)
    model.flush()
    return placements


def check(model: Contents, event: Event, pending: Collection[str] = ()) -> None:
    """Say why the event would be skipped. `pending` holds labels that are yet to be applied."""
    if isinstance(event, Curation):
        curation.check(model.of(event.question), event)
    elif isinstance(event, Labelling) and not (model.questions or event.answers):
        admission.check(model, event, pending)
    elif isinstance(event, Labelling):
        for question, _ in event.answers:
            model.of(question)
        for own, part in label_parts(model, event):
            admission.check(own, part, pending)


def is_superseded(model: Contents, event: Labelling) -> bool:
    """Whether a forget or another label stands against this label, so that it teaches nothing."""
    outranked = (own.is_outranked(with_text(own, part)) for own, part in label_parts(model, event))
    return model.forgotten.is_late_copy(event) or all(outranked)


def _apply_parts(model: Contents, event: Event) -> None:
    """The first model's version counts the changes of all, and names a message's labels as one."""
    if isinstance(event, Labelling) and event.answers:
        model.version += 1
        event = replace(event, origin=_with_token(model, event.origin))
    for own, part in parts(model, event):
        version = own.version
        _try(own, part)
        if own is not model and not isinstance(event, Labelling):
            model.version += own.version - version


def _try(model: Contents, event: Event) -> None:
    try:
        _apply(model, event)
    except InputError:
        return
    finally:
        model.changes.cause = None


def _with_token(model: Contents, origin: Origin) -> Origin:
    """The time is in it since a version comes again after a restore."""
    return (
        origin
        if origin.token
        else replace(origin, token=f"{model.version:x}-{origin.at & 0xFFFF:04x}")
    )


def _apply(model: Contents, event: Event) -> None:
    if isinstance(event, Labelling):  # By far the commonest, so they come first.
        return _teach(model, event)
    if isinstance(event, Configure):
        return _configure(model, event)
    if isinstance(event, Compact):
        model.engine_fits = False
        return None
    if isinstance(event, Refit):
        return model.refit()
    if isinstance(event, Sample):
        return model.add_sample(event)
    if isinstance(event, TermVectors):
        return model.renew(event)
    if isinstance(event, Bookkeeping):
        return _keep_books(model, event)
    if isinstance(event, Curation):
        if event.token in model.changes.by_token:
            return None
        model.changes.begin(event.token, "request", Origin(), "request")
        curation.check(model, event)
    model.version += 1
    match event:
        case Forget():
            _forget(model, event)
        case Move() | Adopt() | Split() | Delete():
            curation.apply(model, event)
            curation.follow_names(model)
        case Assign():
            curation.assign(model, event)
        case Vectors():
            model.add_vectors(event)
    return None


def _teach(model: Contents, event: Labelling) -> None:
    admission.check(model, event, ())
    taught, origin = with_text(model, event), event.origin
    labels, earlier = tuple(map(model.resolve, event.labels)), model.examples.get(event.id)
    if model.is_outranked(taught):
        _note_outranked(model, taught, labels)
        return
    model.version += 1
    if not origin.token:
        origin = _with_token(model, origin)
        taught = replace(taught, origin=origin)
    model.changes.cause = model.changes.of_label(origin, replaces=earlier is not None)
    model.store(curation.with_splits(model, taught, labels), labels, taught.keeps_unrelated)
    if labels != event.labels:
        curation.note_redirected(model, taught)
    is_kept = isinstance(event, Relabel) and earlier and set(earlier.labels) == set(labels)
    if is_kept and event.id in model.examples and event.origin.source == "person":
        model.checks.kept[event.id] = None


def _note_outranked(model: Contents, lost: Learn, labels: tuple[str, ...]) -> None:
    if lost.from_row:  # The row will repeat this label, with later times.
        model.overruled[lost.id] = lost.labels
    if not model.is_taken(lost):
        token = f"{model.version:x}-{zlib.crc32(msgpack.encode((lost.id, lost.origin))):08x}"
        lost = replace(lost, origin=replace(lost.origin, token=lost.origin.token or token))
        lost = curation.with_splits(model, lost, labels)
        row_key = lost.row_key or model.examples[lost.id].row_key
        model.changes.note_outranked(replace(lost, labels=labels, row_key=row_key))
        if labels != lost.labels:
            curation.note_redirected(model, lost)


def _forget(model: Contents, event: Forget) -> None:
    if event.sent_at and event.id in model.examples:  # A prune's forgets have no time.
        origin = replace(event.origin, at=event.sent_at)
        token, section = f"{model.version:x}-forget", section_of(origin, replaces=False)
        model.changes.begin(token, "forget", origin, section, event.id).touched = 1
    model.discovery.release(event.id)
    displaced = [] if event.keeps_displaced else model.taxonomy.displaced(event.id)
    for id in (event.id, *displaced):
        model.remove(id)
    model.changes.forget(event.id, with_displaced=not event.keeps_displaced)
    if model.question == FIRST:  # All questions share these.
        model.forgotten.add(event)
        model.unsample(event.id)


def _keep_books(model: Contents, event: Bookkeeping) -> None:
    log, logged = model.changes, model.changes.by_token.get(event.id)
    match event:
        case Import() if not logged:
            origin = replace(event.origin, at=event.at)
            logged = log.begin(event.id, "import", origin, "import", event.name)
            logged.content, logged.is_finished = event.content, not event.content
        case Confirm() if logged:
            log.cause = logged
            for id in filter(model.examples.__contains__, event.ids):
                log.note(id, model.examples[id])
        case Finish() if logged and logged.kind == "import":
            logged.is_finished = True
        case Finish():
            log.begin(event.id, "request", Origin(event.at), "request").content = event.content
        case Undo():
            undoing.apply(model, event)
        case Undone():
            logged = log.begin(event.id, "undo", event.origin, "console", event.whose)
            logged.touched = event.examples
        case SpotCheck() if event.id in model.examples:
            model.checks.add_spot_check(event.id, SpotCheckRecord(event.right, len(model.examples)))


def _observe(model: Contents, event: Observe) -> Placement:
    if event.vector and not model.encoding.is_own(event.vector):
        event = replace(event, vector=b"")
    # A forget or a label may have overtaken its text on another partition.
    is_taught = event.id in model.examples and not model.is_taken(event)
    if event.id in model.forgotten or is_taught or not event.words:
        return model.discovery.look_up(event)
    return model.discovery.observe(event)


def _configure(model: Contents, event: Configure) -> None:
    separator = model.settings.separator
    model.change_settings(restore_settings(event.settings), event.encoder)
    for each in model.by_question.values():
        if separator != model.settings.separator:
            curation.respell(each)
        each.describe()
