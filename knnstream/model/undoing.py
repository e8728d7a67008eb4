"""Take changes back: work out what that would do and by which events, and apply those."""

from collections.abc import Generator, Iterable, Iterator, Sequence

from knnstream.events import Learn, Selection, Undo
from knnstream.model import curation
from knnstream.model.changes import is_selected
from knnstream.model.contents import Contents
from knnstream.model.reused_ids import displaced_id
from knnstream.results import UndoSummary

_IDS_AT_ONCE, _MOVED_AT_ONCE = 50, 250  # In one event.
_PLANNED_AT_ONCE = 500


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
    removed: list[str] = []  # These come first: they make room under `max_examples`.
    others: list[str] = []
    for done, id in enumerate(ids):
        if done % _PLANNED_AT_ONCE == 0:
            yield done, len(ids)
        (removed if _count(model, id, selection, summary) else others).append(id)
    events = [Undo("", part, selection) for part in _parts(removed + others, _IDS_AT_ONCE)]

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
    taken = [
        old for change, old in log.versions(id, present) if is_selected(change, old, selection)
    ]
    standing = log.take_back(id, present, selection)
    for twin in _displaced(model, filter(None, taken)):
        model.remove(twin.id)
    if standing is None:
        model.remove(id)
    elif standing != present:
        for twin in _displaced(model, [standing]):  # It gets its id back.
            model.remove(twin.id)
        _restore(model, standing)


def _displaced(model: Contents, versions: Iterable[Learn]) -> list[Learn]:
    """The examples that these became when other texts took their id, if untouched since."""
    return [
        twin
        for each in versions
        if model.taxonomy.displaced(each.id)
        and (twin := model.examples.get(displaced_id(each)))
        and twin.origin == each.origin
    ]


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
