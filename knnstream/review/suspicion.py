"""Whether one example's label looks wrong, by what the other examples say of its text."""

import math
from collections.abc import Container, Mapping
from typing import Literal, NamedTuple

from knnstream.engine.engine import VARIANT_SIMILARITY, HeldOut
from knnstream.events import Learn

Reason = Literal["overruled", "outvoted"]
Neighbors = list[tuple[str, float]]  # Ids and similarities.

# A slip puts a text far from its label, while a hard case has some neighbours of its own kind.
_OWN_WEIGHT, _NEAREST_OWN_WEIGHT, _RIVAL_WEIGHT = 3.0, 2.0, 2.0
_ABSTAINERS = 0.05  # So that a few distant neighbours do not count as a whole vote.
_LEAST_SUSPICION = 0.75
_SHOWN = 3


class Doubt(NamedTuple):
    """What speaks against a label. It holds no text, so it may outlive a forget."""

    suspicion: float
    id: str
    labels: tuple[str, ...]
    suggested: tuple[str, ...]
    reason: Reason
    confidence: float
    evidence: Neighbors


def outvoted(example: Learn, held: HeldOut, examples: Mapping[str, Learn]) -> Doubt | None:
    """The others clearly prefer another label."""
    if not held.labels or (rival := held.labels[0]) in example.labels:
        return None
    labelled = [(id, similarity, examples[id].labels) for id, similarity in held.neighbors]
    against = [(id, similarity) for id, similarity, labels in labelled if rival in labels]
    own = set(example.labels)
    backing = [similarity for _, similarity, labels in labelled if not own.isdisjoint(labels)]
    turnout = _ABSTAINERS + sum(similarity for _, similarity in held.neighbors)
    lead = held.scores[0] - held.own
    suspicion = (
        lead
        + _RIVAL_WEIGHT * sum(similarity for _, similarity in against) / turnout
        - _OWN_WEIGHT * math.sqrt(sum(backing) / turnout)
        - _NEAREST_OWN_WEIGHT * max(backing, default=0.0)
    )
    if suspicion < _LEAST_SUSPICION:
        return None
    facts = example.id, example.labels, (rival,)
    return Doubt(suspicion, *facts, "outvoted", held.confidence, against[:_SHOWN])


def overruled(
    example: Learn, neighbors: Neighbors, later: Container[str], examples: Mapping[str, Learn]
) -> Doubt | None:
    """A `later` example with nearly the same text has other labels, and so decides that text."""
    for id, similarity in neighbors:
        if similarity < VARIANT_SIMILARITY:
            break
        if id in later:
            if set(labels := examples[id].labels) == set(example.labels):
                break
            alike = round(min(similarity, 1.0), 4)
            # It does little harm where it is, so it is listed after those that are outvoted.
            facts = example.id, example.labels, labels
            return Doubt(alike * _LEAST_SUSPICION, *facts, "overruled", alike, [(id, alike)])
    return None
