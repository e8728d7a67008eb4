"""Rename, merge and delete categories: build the event, check it, apply it."""

import contextlib
from collections.abc import Collection

from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import Adopt, Chosen, Curation, Delete, Document, Learn, Move
from knnstream.labels import clean_label, discovered_name, is_within, moved
from knnstream.model.admission import check_labels, check_name
from knnstream.model.contents import Contents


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
        event = Adopt(token, source, target, members)
    elif leave_out or only is not None:
        raise InputError(
            "members can be chosen only when a discovered category is adopted", "members_gone"
        )
    check(model, event)
    if not cluster:  # A listed category moves with its parent, even if it has no examples.
        for label in map(model.resolve, model.settings.categories):
            if label in model.settings.categories and is_within(label, source, separator):
                check_name(model.settings, moved(label, source, target, separator))
    return event


def check(model: Contents, event: Curation) -> None:
    catalog = model.catalog
    if isinstance(event, Delete):
        if not catalog.discovered(event.label) and not catalog.taught(event.label):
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
    elif cluster:
        if catalog.discovered(event.target) in (None, cluster):
            raise InputError(
                f"{event.target!r} is not another discovered category", "same_category"
            )
    elif event.target == event.source:
        raise InputError(f"{event.source!r} cannot be moved into itself", "same_category")
    else:
        for target in _moves(model, event).values():
            check_name(model.settings, target)


def apply(model: Contents, event: Curation) -> None:
    cluster = model.catalog.discovered(event.label if isinstance(event, Delete) else event.source)
    match event:
        case Move() if cluster and (target := model.catalog.discovered(event.target)):
            model.discovery.merge(cluster, target)
        case Move():
            _move(model, event)
        case Adopt():
            separator = model.settings.separator
            name = discovered_name(event.source, separator)
            model.taxonomy.redirect(name, event.target, separator)
            if cluster:
                model.discovery.drop(cluster)
            vectors = dict(zip(event.members, event.vectors, strict=False))
            for each in _untaught(model, event):
                example = Learn(each.id, each.text, (), each.title, origin=event.origin)
                model.store(replace(example, vector=vectors.get(each, b"")), [event.target])
        case Delete() if cluster:
            for member in cluster.members:
                model.unsample(member.id)
            model.discovery.reject(cluster)
        case Delete():
            _delete(model, event.label, event.most)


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
    model.changes.change_labels(lambda each: moved(each, event.source, event.target, separator))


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
    model.changes.change_labels(lambda each: None if is_within(each, label, separator) else each)


def _moves(model: Contents, event: Move) -> dict[str, str]:
    """The new label of each category in the subtree, ordered so that none moves twice."""
    labels, separator = model.catalog.taught(event.source), model.settings.separator
    labels.sort(key=len)
    goals = [moved(label, event.source, event.target, separator) for label in labels]
    return {label: goal for label, goal in zip(labels, goals, strict=True) if goal != label}
