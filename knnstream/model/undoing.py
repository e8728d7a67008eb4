"""Take changes back: work out what that would do and by which events, and apply those."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from knnstream.events import Learn, Selection, Undo
from knnstream.model import curation
from knnstream.model.changes import is_selected
from knnstream.model.contents import Contents
from knnstream.model.reused_ids import displaced_from, displaced_id, is_edit, stem
from knnstream.results import UndoSummary

_IDS_AT_ONCE, _MOVED_AT_ONCE = 50, 250  # In one event.
_PLANNED_AT_ONCE = 500


class _Twin(NamedTuple):
    """What an undo makes of a displaced example."""

    earlier: Learn | None  # The version that takes its place.
    is_undone: bool  # Its own label is taken back.
    is_logged: bool  # The log reaches back to that label.


def planning(
    model: Contents, selection: Selection
) -> Generator[tuple[int, int], None, tuple[UndoSummary, list[Undo]]]:
    """It changes nothing, and yields its progress. Changes that are not in the log are left out."""
    log, summary = model.changes, UndoSummary()
    named = filter(None, map(log.by_token.get, dict.fromkeys(selection.changes)))
    chosen = [*named] if selection.changes else [*log.by_token.values()]
    chosen = [each for each in chosen if each.kind != "request" and each.is_in(selection)]
    ids = dict.fromkeys(id for each in chosen for id in each.before)
    if not selection.changes:  # An example says who labelled it, long after the log has let go.
        for examples in (model.examples.values(), (example for _, example in log.kept())):
            ids |= {each.id: None for each in examples if selection.covers(each.origin)}
    # A displaced example is logged, and so taken back, under the id that it had.
    for id in [id for id in ids if model.taxonomy.displaced(id)]:
        twins = _displaced_undone(model, id, selection)
        for twin, (earlier, is_undone, is_logged) in twins.items():
            if twin in ids and log.of_example(twin):  # It has changes of its own to take back.
                continue
            ids.pop(twin, None)
            summary.to_restore += earlier is not None
            summary.to_remove += earlier is None and is_undone
            summary.past_log += not is_logged
    removed: list[str] = []  # These come first: they make room under `max_examples`.
    others: list[str] = []
    reused: list[str] = []  # These come last: they settle the examples displaced from them.
    stems = {displaced_from(id) for id in ids if "~" in id}
    for done, id in enumerate(ids):
        if done % _PLANNED_AT_ONCE == 0:
            yield done, len(ids)
        goes = _count(model, id, selection, summary)
        (reused if stems and stem(id) in stems else removed if goes else others).append(id)
    events = [Undo("", part, selection) for part in _parts(removed + others + reused, _IDS_AT_ONCE)]

    summary.final = sum(each.is_final for each in chosen)
    tokens = {each.id for each in chosen if not each.is_final}
    summary.changes = len(tokens)
    # These were forgotten, or the log has let go of the change that came after.
    summary.changed_since += sum(e.touched - len(e.before) for e in chosen if e.kind == "import")
    for change in reversed([*log.section("category"), *log.imports]):
        if change.id not in tokens:
            continue
        if problem := curation.obstacle(model, change, tokens):
            if selection.changes:
                raise problem
            summary.changes, summary.final = summary.changes - 1, summary.final + 1
            tokens.remove(change.id)
            continue
        moved, standing = curation.moved_by(model, change)
        summary.to_move += len(standing.difference(removed))
        summary.changed_since += sum(id in model.examples for id in moved if id not in standing)
        events += [Undo(change.id, part) for part in (*_parts(moved, _MOVED_AT_ONCE), ())]
    return summary, events


def apply(model: Contents, event: Undo) -> None:
    log, change = model.changes, model.changes.by_token.get(event.id)
    model.version += 1
    log.is_paused = True
    try:
        if change and change.kind in ("merge", "split"):
            curation.unmerge(model, change, event.ids)
        else:
            for id in event.ids:
                _take_back(model, id, event.selection or Selection((event.id,)))
        if change and not event.ids and not curation.obstacle(model, change):
            curation.restore_names(model, change)
            log.drop(change)
            curation.follow_names(model)
    finally:
        log.is_paused = False


def _count(model: Contents, id: str, selection: Selection, summary: UndoSummary) -> bool:
    """Add what becomes of one id to the summary. Return whether its example goes."""
    standing = present = model.examples.get(id)
    for newer, change in enumerate(reversed(model.changes.of_example(id))):
        if not is_selected(change, standing, selection):
            summary.changed_since += not newer
            break
        standing = change.before[id]
    else:
        if is_selected(None, standing, selection):
            standing = None
            summary.past_log += present is not None
    summary.to_restore += standing is not None and standing != present
    summary.to_remove += (goes := standing is None and present is not None)
    return goes


def _parts(ids: Sequence[str], size: int) -> Iterator[tuple[str, ...]]:
    return (tuple(ids[start : start + size]) for start in range(0, len(ids), size))


def _take_back(model: Contents, id: str, selection: Selection) -> None:
    log, present = model.changes, model.examples.get(id)
    twins = _displaced_undone(model, id, selection)
    displaced = _displaced_again(model, id, selection)
    logged = log.take_back(id, present, selection)
    standing = displaced or logged
    if twins or standing != present:
        model.undone.add(id)
        model.taxonomy.note_change(id)
    for twin, (earlier, *_) in twins.items():
        model.remove(twin)
        if earlier:
            _restore(model, replace(earlier, id=twin))
    if standing is None or (standing != present and _is_corrected_elsewhere(model, standing)):
        model.remove(id)
    elif standing != present:
        _restore(model, standing)


def _is_corrected_elsewhere(model: Contents, version: Learn) -> bool:
    """Whether it was displaced, and has got a later label under its new id."""
    twin = model.taxonomy.displaced(version.id) and model.examples.get(displaced_id(version))
    return bool(twin and twin.origin.at > version.origin.at)


def _displaced_undone(model: Contents, id: str, selection: Selection) -> dict[str, _Twin]:
    """The examples displaced from this id that would differ without the selected versions."""
    versions = model.changes.versions(id, model.examples.get(id))
    kept = [e for change, e in versions if not is_selected(change, e, selection)]
    standing, found = kept[-1] if kept else None, {}
    were = _displaced_by(e for _, e in versions)
    # A gap stays even if it is undone: it may be a text that has been forgotten.
    wanted = _displaced_by(e for c, e in versions if not (e and is_selected(c, e, selection)))
    for twin in dict.fromkeys([*model.taxonomy.displaced(id), *wanted]):
        earlier, stored = wanted.get(twin), model.examples.get(twin)
        if stored is None:
            if earlier is not were.get(twin):  # Otherwise it was removed since, and stays so.
                found[twin] = _Twin(earlier, False, True)
            continue
        has_its_id = standing is not None and displaced_id(standing) == twin
        latest = standing if has_its_id else earlier
        if latest and latest.origin.at > stored.origin.at:
            found[twin] = _Twin(earlier, False, True)
        # Otherwise one that is none of the versions was labelled under its new id, which stands.
        for change, version in versions:
            if version and version.origin == stored.origin and displaced_id(version) == twin:
                is_undone = is_selected(change, version, selection)
                if version is not earlier and (latest or is_undone or version is were.get(twin)):
                    found[twin] = _Twin(earlier, is_undone, change is not None or not is_undone)
    return found


def _displaced_again(model: Contents, id: str, selection: Selection) -> Learn | None:
    """The version that stays, if a displacement put it here, which this id's log does not show."""
    if not (former := displaced_from(id)):
        return None
    given = model.changes.versions(former, model.examples.get(former))
    stay = [e.origin for change, e in given if e and not is_selected(change, e, selection)]
    for change, version in reversed(model.changes.versions(id, model.examples.get(id))):
        if version and version.origin in stay:
            return version
        if not is_selected(change, version, selection):
            break
    return None


def _displaced_by(versions: Iterable[Learn | None]) -> dict[str, Learn]:
    """What an id that held these in turn has left displaced, as `Contents.store` does it."""
    displaced = {}
    for earlier, later in pairwise(versions):
        if earlier and later and not later.from_row and not is_edit(earlier, later):
            displaced[displaced_id(earlier)] = earlier
            displaced.pop(displaced_id(later), None)
    return displaced


def _restore(model: Contents, example: Learn) -> None:
    """Store it as a new example: as a correction, it would be taken for an exception."""
    present, overruled = model.examples.get(example.id), model.overruled.get(example.id)
    copies = model.taxonomy.copies(example.id) if present and present.text == example.text else ()
    was_latest = next(reversed(copies), None) == example.id
    model.remove(example.id)
    model.store(example, example.labels)
    if example.id not in model.examples:
        return
    if overruled and not example.from_row and set(overruled) != set(example.labels):
        model.overruled[example.id] = overruled  # It is itself a correction of a table's row.
    # Another example decided this text, and may be a correction that came after the undone change.
    others = [id for id in model.taxonomy.copies(example.id) if id != example.id]
    if others and not was_latest:
        model.store(latest := model.examples[others[-1]], latest.labels)
