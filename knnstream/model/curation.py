"""Rename, merge, split and delete categories: build the event, check it, apply it, and undo it."""

import contextlib
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import Adopt, Assign, Chosen, Curation, Delete, Document, Learn, Move, Split
from knnstream.labels import clean_label, discovered_name, is_within, moved
from knnstream.model.admission import check_labels, check_name
from knnstream.model.changes import LIMITS, version_key
from knnstream.model.contents import Contents
from knnstream.model.records import ChangeKind, ChangeRecord, CurationRecord
from knnstream.model.splitting import as_placing

_Logged = tuple[ChangeRecord, CurationRecord]
_MAX_MOVED = LIMITS["category"][1]  # A stream may go on using a merged category's name for ever.


def chosen(
    source: str, members: Collection[Document], leave_out: Collection[str], only: Chosen
) -> tuple[Document, ...]:
    """The messages to adopt of a discovered category or a rising topic."""
    by_id, wanted = {each.id: each for each in members}, members if only is None else only
    for id in (*leave_out, *wanted):
        if isinstance(id, str) and id not in by_id:
            raise InputError(f"{id!r} is not a member of {source!r}", "not_as_seen")
    found = (by_id[each] if isinstance(each, str) else each for each in wanted)
    return tuple({each.id: each for each in found if each.id not in leave_out}.values())


def plan(
    model: Contents,
    source: str,
    target: str,
    token: str,
    leave_out: Collection[str],
    only: Chosen,
    merging: bool,
) -> Move | Adopt:
    """A rename wants a target that is free, and a merge one that exists."""
    separator, catalog = model.settings.separator, model.catalog
    source = model.taxonomy.stored_spelling(source, separator)
    target = clean_label(target, separator)
    exists = catalog.discovered(target) or catalog.has(target)
    cluster = catalog.discovered(source)
    if merging and not exists and target not in model.settings.categories:
        raise InputError(
            f"there is no category {target!r} to merge into", "no_category", label=target
        )
    if exists and not merging and not cluster and source != target:
        raise InputError(
            f"{target!r} exists already: merge into it instead", "category_exists", label=target
        )
    event: Move | Adopt = Move(token, source, target)
    if cluster and not (merging and catalog.discovered(target)):
        members = chosen(source, catalog.members(source), leave_out, only)
        # A text that was forgotten after it was shown must not reach the journal again.
        members = tuple(each for each in members if not model.is_forgotten(each.id))
        event = Adopt(token, source, target, members)
    elif leave_out or only is not None:
        raise InputError(
            "members can be chosen only when a discovered category is adopted", "members_gone"
        )
    check(model, event)
    if not cluster:  # A listed category moves with its parent, even if it has no examples.
        for label in map(model.resolve, model.settings.categories):
            if label in model.settings.categories and is_within(label, source, separator):
                check_name(model, moved(label, source, target, separator))
    return event


def check(model: Contents, event: Curation) -> None:
    catalog = model.catalog
    if isinstance(event, Delete):
        is_half = any(event.label in each.labels for each in model.splits)
        if not (catalog.discovered(event.label) or catalog.taught(event.label) or is_half):
            raise InputError(
                f"{event.label!r} has no examples: take it out of the config instead",
                "only_described",
            )
        return
    cluster = catalog.discovered(event.source)
    if isinstance(event, Adopt):
        if not event.members:
            raise InputError(
                "every member was left out: delete the category instead", "none_chosen"
            )
        if not _untaught(model, event):
            raise InputError(
                f"the members of {event.source!r} have been taught or forgotten", "members_gone"
            )
        check_labels(model, [event.target])
    elif isinstance(event, Split):
        _check_not_split(model, [event.source])
        if event.source not in model.taxonomy.members:
            catalog.taught(event.source)  # There may be no such category.
            problem = f"{event.source!r} has no examples of its own to split"
            raise InputError(problem, "nothing_to_split", label=event.source)
        if len(event.into) < 2:
            raise InputError("a split needs two or more different names", "one_half")
        check_labels(model, event.into)
    elif cluster:
        if catalog.discovered(event.target) in (None, cluster):
            raise InputError(
                f"{event.target!r} is not another discovered category", "same_category"
            )
    elif event.target == event.source:
        raise InputError(f"{event.source!r} cannot be moved into itself", "same_category")
    else:
        catalog.taught(event.source)  # There may be no such category.
        moves = _moves(model, event)
        _check_not_split(model, moves if catalog.has(event.target) else ())
        for target in moves.values():
            check_name(model, target)


def apply(model: Contents, event: Curation) -> None:
    name = event.label if isinstance(event, Delete) else event.source
    log, cluster = model.changes, model.catalog.discovered(name)
    aliases, separator = dict(model.taxonomy.aliases), model.settings.separator

    def logged(kind: ChangeKind, examples: int = 0) -> ChangeRecord:
        record = log.begin(event.token, kind, event.origin, "category", name)
        record.touched = examples
        return record

    match event:
        case Delete() if cluster:
            logged("delete")
            for member in cluster.members:
                model.unsample(member.id)
            return model.discovery.reject(cluster)
        case Delete():
            _delete(model, event.label, event.most)
            if not event.most:
                logged("delete")
            return None
        case Move() if cluster and (target := model.catalog.discovered(event.target)):
            logged("merge")
            return model.discovery.merge(cluster, target)
        case Move():
            ids, is_merge = model.catalog.member_ids(name), model.catalog.has(event.target)
            record = logged("merge") if is_merge else logged("rename", len(ids))
            record.curation = CurationRecord(event.target)
            if is_merge:
                kept = (example for _, example in log.kept())
                for example in (*map(model.examples.__getitem__, ids), *kept):
                    _follow(model, example, example.labels, [(record, record.curation)])
                record.touched = len(ids)
            _move(model, event)
        case Split():
            record = logged("split")
            record.curation = CurationRecord(", ".join(event.into), into=event.into)
            _split(model, record, record.curation)
        case Adopt():
            log.cause = record = logged("adopt")
            record.curation = CurationRecord(event.target)
            model.taxonomy.redirect(discovered_name(name, separator), event.target, separator)
            if cluster:
                model.discovery.drop(cluster)
            vectors = dict(zip(event.members, event.vectors, strict=False))
            origin = replace(event.origin, token=event.token)
            for each in _untaught(model, event):
                example = Learn(each.id, each.text, (), each.title, origin=origin)
                model.store(replace(example, vector=vectors.get(each, b"")), [event.target])
    for alias, goal in model.taxonomy.aliases.items():
        if aliases.get(alias) != goal:
            record.curation.aliases[alias] = aliases.get(alias, "")
    return None


def note_redirected(model: Contents, taught: Learn) -> None:
    """A label with a category's old name goes back to that category if its merge is undone."""
    _follow(model, taught, taught.labels, _moves_after(model, None))


def with_splits(model: Contents, taught: Learn, labels: tuple[str, ...]) -> Learn:
    """A label with the name of a category that has been split is one more placing."""
    for split in model.splits:
        if any(map(split.replaces, labels)):
            former = _swapped(labels, split.old, split.change.name)
            _follow(model, taught, former, [(split.change, split.record)])
            taught = _with_origin(model, taught)
    return taught


def assign(model: Contents, event: Assign) -> None:
    split = next((each for each in model.splits if each.change.id == event.split), None)
    if split is None or event.due_at < split.record.due_at:  # A later round has overtaken it.
        return
    later, labels_by_id = _moves_after(model, split.change, with_splits=True), {}
    allowed = {split.change.name, *split.halves}
    for id, half in event.halves.items():
        if (example := model.examples.get(id)) and split.has(example) and half in allowed:
            labels = _swapped(split.record.moved[version_key(example)], split.change.name, half)
            if (labels := _follow(model, example, labels, later)) != example.labels:
                labels_by_id[id] = labels
    model.replace_labels(labels_by_id)
    if split.is_retired:
        model.stop_drift(split.old)
    if not event.halves:
        split.record.due_at = event.due_at


def follow_names(model: Contents) -> None:
    """Call it after a change of categories, which may have changed the halves of a split."""
    model.describe()
    for split in model.splits:
        split.record.due_at = 0


def moved_by(model: Contents, change: ChangeRecord) -> tuple[list[str], set[str]]:
    """The ids that `unmerge` has to look at, and those whose labels an undo would change."""
    if change.curation is None or change.kind == "adopt":
        return [], set()
    if change.kind == "rename":
        labels = model.taxonomy.labels_within(change.curation.target, model.settings.separator)
        return [], set[str]().union(*(model.taxonomy.members[each] for each in labels))
    keys = change.curation.moved
    ids = list(dict.fromkeys(key.partition(" ")[2] for key in keys))
    stored = filter(None, map(model.examples.get, ids))
    return ids, {each.id for each in stored if version_key(each) in keys}


def obstacle(
    model: Contents, change: ChangeRecord, undone: Collection[str] = ()
) -> InputError | None:
    """Why a rename or a merge cannot be undone, unless later changes are `undone` first."""
    if change.kind not in ("rename", "merge") or change.curation is None:
        return None
    target, separator = change.curation.target, model.settings.separator
    for later, move in _moves_after(model, change, with_splits=True):
        has_left = is_within(target, later.name, separator)
        if move.into:
            has_left = any(is_within(e, target, separator) for e in (later.name, *move.into))
        is_name_taken = is_within(move.target, change.name, separator)
        if change.kind == "merge":  # Its examples are known wherever they have gone.
            has_left, is_name_taken = False, later.kind == "rename" and move.target == change.name
        if later.id not in undone and (has_left or is_name_taken):
            return InputError(
                f"{later.name!r} has been moved to {move.target!r} since: undo {later.id} first",
                "moved_since",
                label=later.name,
                target=move.target,
            )
    return None


def unmerge(model: Contents, change: ChangeRecord, ids: Sequence[str]) -> None:
    """Give these ids, or all that are left, the labels that they had before a merge or split."""
    if change.curation is None:
        return
    former, later = change.curation.moved, _moves_after(model, change, with_splits=True)
    labels_by_id = {}
    for id in ids or sorted(moved_by(model, change)[1]):
        for newer in model.changes.of_example(id):
            if (kept := newer.before[id]) and (labels := former.get(version_key(kept))):
                kept = replace(kept, labels=_follow(model, kept, labels, later))
                newer.before[id] = _with_origin(model, kept, without=change)
        if (present := model.examples.get(id)) and (labels := former.pop(version_key(present), ())):
            labels_by_id[id] = _follow(model, present, labels, later)
            model.taxonomy.set_origin(id, _with_origin(model, present).origin)
    model.replace_labels(labels_by_id)


def restore_names(model: Contents, change: ChangeRecord) -> None:
    """End the undo of a change of categories: labels lead where they did before."""
    if (curation := change.curation) is None:
        return
    separator, later = model.settings.separator, _moves_after(model, change)
    if change.kind == "rename" and model.catalog.has(curation.target):
        _move(model, Move("", curation.target, change.name))
    for alias, goal in curation.aliases.items():
        if any(is_within(alias, each.name, separator) for each, _ in later):
            continue
        for each, move in later:
            move.aliases.pop(alias, None)
            goal = goal and moved(goal, each.name, move.target, separator)
        if goal:
            model.taxonomy.aliases[alias] = goal
        else:
            model.taxonomy.aliases.pop(alias, None)


def respell(model: Contents) -> None:
    """After the separator became `>`, make `a > b` the `a>b` that messages will now carry."""
    separator, taxonomy = model.settings.separator, model.taxonomy

    def cleaned(label: str) -> str:
        with contextlib.suppress(InputError):
            return clean_label(label, separator)
        return label

    for label in sorted(taxonomy.members):
        if cleaned(label) != label:
            model.rename_label(label, cleaned(label))
    taxonomy.aliases = {cleaned(alias): cleaned(goal) for alias, goal in taxonomy.aliases.items()}


def _untaught(model: Contents, event: Adopt) -> list[Document]:
    """A label or a forget that overtook the adoption stands."""
    return [
        member
        for member in event.members
        if (member.id not in model.examples or model.is_taken(member))
        and not model.is_forgotten(member.id)
    ]


def _check_not_split(model: Contents, labels: Iterable[str]) -> None:
    for label in filter(model.is_split, labels):
        problem = f"{label!r} has been split: label examples of each half, or undo that first"
        raise InputError(problem, "being_split", label=label)


def _split(model: Contents, change: ChangeRecord, record: CurationRecord) -> None:
    """The labels stay for now, and so does the index. Only their origins change."""
    taxonomy, log = model.taxonomy, model.changes
    # A name that was merged away stands for itself again.
    taxonomy.aliases |= {half: half for half in record.into if model.resolve(half) != half}
    for newer, kept in log.kept():
        _follow(model, kept, kept.labels, [(change, record)])
        newer.before[kept.id] = _with_origin(model, kept)
    for example in map(model.examples.__getitem__, taxonomy.members[change.name]):
        _follow(model, example, example.labels, [(change, record)])
        taxonomy.set_origin(example.id, as_placing(example.origin))
    change.touched = len(taxonomy.members[change.name])
    model.stop_drift(change.name)


def _with_origin(model: Contents, example: Learn, without: ChangeRecord | None = None) -> Learn:
    """It is a placing for as long as any split has a note of its former labels."""
    key, origin = version_key(example), example.origin
    is_placing = any(key in e.record.moved for e in model.splits if e.change is not without)
    return replace(example, origin=as_placing(origin) if is_placing else origin.given or origin)


def _swapped(labels: Iterable[str], old: str, new: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(new if each == old else each for each in labels))


def _move(model: Contents, event: Move) -> None:
    taxonomy, moves = model.taxonomy, _moves(model, event)
    for old, new in moves.items():
        model.rename_label(old, new)
    taxonomy.redirect(event.source, event.target, model.settings.separator)
    for old, new in moves.items():
        # The subtree's alias does not reach it if an older one is in the way, or if the
        # subtree went below its own name.
        if old not in taxonomy.members and model.resolve(old) != new:
            taxonomy.aliases[old] = new
    model.discovery.move_parents(event.source, event.target)
    separator = model.settings.separator
    model.changes.change_labels(lambda e: _moved(e.labels, event.source, event.target, separator))


def _delete(model: Contents, label: str, most: int) -> None:
    doomed = model.catalog.taught(label)
    kept = {
        id: [each for each in model.examples[id].labels if each not in doomed]
        for id in model.catalog.member_ids(label, most)
    }
    model.replace_labels({id: labels for id, labels in kept.items() if labels})
    for id, labels in kept.items():
        if not labels:
            model.remove(id)
    if most:
        return
    model.taxonomy.drop_aliases_into(label, model.settings.separator)
    model.discovery.move_parents(label, None)
    separator = model.settings.separator

    def others(labels: Iterable[str], but: str = "") -> tuple[str, ...]:
        return tuple(e for e in labels if e == but or not is_within(e, label, separator))

    model.changes.change_labels(lambda example: others(example.labels))
    for change, move in _moves_after(model, None, with_splits=True):
        placed = change.name if move.into else ""  # Those examples are in a half by now.
        move.moved.update({key: others(labels, placed) for key, labels in move.moved.items()})


def _moves_after(
    model: Contents, change: ChangeRecord | None, with_splits: bool = False
) -> list[_Logged]:
    """The renames and merges that came after this change, or all in the log."""
    log, kinds = model.changes, ("rename", "merge", "split" * with_splits)
    later = log.after_in_section(change) if change else log.section("category")
    return [(each, each.curation) for each in later if each.curation and each.kind in kinds]


def _follow(
    model: Contents, example: Learn, labels: tuple[str, ...], moves: Iterable[_Logged]
) -> tuple[str, ...]:
    """Take an example's labels through these moves. Each merge or split notes what it replaces."""
    key = version_key(example)
    for change, move in moves:
        old = labels
        if not move.into:
            labels = _moved(old, change.name, move.target, model.settings.separator)
        if labels == old and not (move.into and change.name in labels):
            move.moved.pop(key, None)
        elif change.kind != "rename" and change.size < len(model.examples) + _MAX_MOVED:
            model.changes.count(change, key not in move.moved)
            move.moved[key] = old
    return labels


def _moved(labels: Iterable[str], source: str, target: str, separator: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys([moved(each, source, target, separator) for each in labels]))


def _moves(model: Contents, event: Move) -> dict[str, str]:
    """The new label of each category in the subtree, ordered so that none moves twice."""
    separator = model.settings.separator
    labels = sorted(model.taxonomy.labels_within(event.source, separator), key=len)
    goals = [moved(label, event.source, event.target, separator) for label in labels]
    return {label: goal for label, goal in zip(labels, goals, strict=True) if goal != label}
