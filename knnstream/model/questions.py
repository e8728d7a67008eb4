"""Finds the part of an event that concerns each question.

A question is one more model. It sees its own labels as if they were the only ones, so nothing that
stores, curates or undoes labels knows of the other questions.
"""

from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import replace

from knnstream.events import (
    FIRST,
    Event,
    Finish,
    Forget,
    Import,
    Labelling,
    Learn,
    Relabel,
    Vectors,
    labels_by_question,
)
from knnstream.model.contents import Contents

AnyModel = TypeVar("AnyModel", bound=Contents)


def parts(model: AnyModel, event: Event) -> list[tuple[AnyModel, Event]]:
    """Each model that the event changes, with the event as that one takes it.

    A question that has been removed since gets nothing.
    """
    models = model.by_question
    if isinstance(event, Labelling):
        return list(label_parts(model, event))
    if isinstance(event, Forget) and not event.keeps_displaced:  # Unlike a withdrawal, it erases.
        return [(each, event) for each in models.values()]
    if isinstance(event, Import | Vectors):
        return [(each, event) for each in models.values()]
    if isinstance(event, Finish) and any(each.id == event.id for each in model.changes.imports):
        return [(each, event) for each in models.values() if event.id in each.changes.by_token]
    return [(models[event.question], event)] if event.question in models else []


def label_parts(model: AnyModel, event: Labelling) -> Iterator[tuple[AnyModel, Labelling]]:
    """A label by id is for the id's latest text, which only another question may have stored."""
    models = model.by_question
    text = _latest_text(model, event) if isinstance(event, Relabel) else None
    for question, labels in (labels_by_question(event) or {FIRST: ()}).items():
        if (own := models.get(question)) is not None:
            stored = own.examples.get(event.id)
            has_text = text is None or (stored is not None and stored.document == text.document)
            part = event if has_text or own.is_clustered(event.id) else text
            yield own, replace(part or event, labels=labels, answers=())


def _latest_text(model: Contents, label: Relabel) -> Learn | None:
    examples = ((each.examples.get(label.id), each) for each in model.by_question.values())
    dated = [(example.origin.at, holder) for example, holder in examples if example]
    if model.is_clustered(label.id):
        return with_text(model, label)
    return with_text(max(dated, key=lambda each: each[0])[1], label) if dated else None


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
