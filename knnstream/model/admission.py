"""Whether a model may be taught an example or a label, and if not, why."""

from collections.abc import Collection, Sequence

from knnstream.errors import InputError
from knnstream.events import Learn, Relabel
from knnstream.labels import discovered_name, lineage, trim_label, visible
from knnstream.limits import MAX_CATEGORIES, MAX_LABELS_PER_EXAMPLE
from knnstream.model.contents import Contents
from knnstream.side_fields import own_title


def check(model: Contents, event: Learn | Relabel, pending: Collection[str]) -> None:
    if not event.id:
        raise InputError("id is empty", "missing_id")
    if isinstance(event, Learn):
        if not (event.text.strip() or own_title(event.title).strip()):
            raise InputError("text is blank, so there is nothing to learn", "blank_text")
    elif not _has_text(model, event):
        raise InputError(
            f"id {event.id!r} is neither an example nor a recent message "
            "(it is too old, was forgotten or was never seen): send the text too",
            "no_example",
        )
    check_labels(model, [model.resolve(label) for label in event.labels], pending)


def _has_text(model: Contents, event: Relabel) -> bool:
    carried = bool(event.text or event.title) and not model.is_forgotten(event.id)
    return carried or event.id in model.examples or model.is_clustered(event.id)


def check_labels(model: Contents, labels: Sequence[str], pending: Collection[str] = ()) -> None:
    if not 0 < len(labels) <= MAX_LABELS_PER_EXAMPLE:
        raise InputError(f"an example needs from 1 to {MAX_LABELS_PER_EXAMPLE} labels", "no_label")
    existing = model.taxonomy.members
    for label in labels:
        if label in existing:
            _check_listed(model, label)
            continue
        check_name(model, label)
        near_limit = len(existing) + len(pending) + len(labels) > MAX_CATEGORIES
        if near_limit and len({*existing, *pending, *labels}) > MAX_CATEGORIES:
            raise InputError(
                f"label {label!r} is past the {MAX_CATEGORIES} categories allowed",
                "too_many_categories",
                most=MAX_CATEGORIES,
            )


def check_name(model: Contents, label: str) -> None:
    separator = model.settings.separator
    trim_label(label, separator)  # A rename may have made it too long or too deep.
    if any(discovered_name(node, separator) for node in lineage(label, separator)):
        raise InputError(
            f"label {label!r} is reserved for discovered categories: use a name of your own",
            "reserved_label",
            label=label,
        )
    _check_listed(model, label)


def _check_listed(model: Contents, label: str) -> None:
    listed = model.settings.categories
    if listed and label not in listed and visible(label) not in map(visible, listed):
        key = f"model.questions.{model.question}" if model.question else "model"
        raise InputError(
            f"label {label!r} is not in {key}.categories", "unlisted_label", label=label
        )
