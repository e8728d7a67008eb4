"""What the events about imports and random picks do to a model."""

from knnstream.events import Bookkeeping, Import, Learn, SpotCheck, UndoImport
from knnstream.model.contents import Contents
from knnstream.model.records import SpotCheckRecord


def apply(model: Contents, event: Bookkeeping) -> None:
    match event:
        case Import():
            model.import_log.begin(event)
        case UndoImport():
            _undo(model, event)
        case SpotCheck() if event.id in model.examples:
            model.checks.add_spot_check(event.id, SpotCheckRecord(event.right, len(model.examples)))


def _undo(model: Contents, event: UndoImport) -> None:
    with model.import_log.undoing():
        for id, before in model.import_log.take_back(event.id, event.ids).items():
            model.version += 1
            if before:
                _restore(model, before)
            else:
                model.remove(id)


def _restore(model: Contents, example: Learn) -> None:
    """Store it as a new example: as a correction, it would be taken for an exception."""
    was_latest = example.id in model.examples and _latest_copy(model, example.id) == example.id
    was_latest = was_latest and model.examples[example.id].text == example.text
    model.remove(example.id)
    model.store(example, example.labels)
    if was_latest or example.id not in model.examples:
        return
    # Another example decided this text, and may be a correction that came after the import.
    others = [id for id in model.taxonomy.copies(example.id) if id != example.id]
    if others:
        model.store(latest := model.examples[others[-1]], latest.labels)


def _latest_copy(model: Contents, id: str) -> str:
    return next(reversed(model.taxonomy.copies(id)))
