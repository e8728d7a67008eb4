"""Score each example as if it had never been learned, to find wrong labels and weak categories."""

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

from msgspec import Struct

from knnstream.errors import InputError
from knnstream.events import Relabel
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.review.items import Example, SimilarExample
from knnstream.review.quality import Quality, Tally
from knnstream.review.search import stored_example
from knnstream.review.suspicion import Doubt, Reason, outvoted, overruled
from knnstream.state.steps import Steps

_STEP = 32  # Examples.


class Suspect(Example):
    """An example whose label may be wrong.

    `outvoted`: the other examples would give this text another label.
    `overruled`: a later example with the same text, or nearly so, has other labels.
    """

    suggested: tuple[str, ...]
    reason: Reason
    confidence: float  # In the suggestion; if `overruled`, how alike the two texts are.
    evidence: list[SimilarExample]  # The nearest examples that have the suggested label.


class Survey(Struct):
    """The findings. They hold no text, so they can be kept while the model goes on."""

    model_version: int
    accuracy: float | None
    quality: dict[str, Quality]  # For each node of the taxonomy.
    doubts: list[Doubt]  # The gravest first.

    def open_suspects(self, model: Model, limit: int | None = 1000) -> list[Suspect]:
        """The likeliest first, but for those that have been dealt with since the survey."""
        if limit is not None and limit < 0:
            raise InputError("limit must not be negative")
        return list(islice(self._suspects(model), limit))

    def _suspects(self, model: Model) -> Iterator[Suspect]:
        for _, id, labels, suggestion, reason, confidence, nearest in self.doubts:
            example, suggested = model.examples.get(id), tuple(map(model.resolve, suggestion))
            if example is None or set(example.labels) != set(map(model.resolve, labels)):
                continue
            if reason == "outvoted" and id in model.checks.kept:
                continue
            evidence = [
                SimilarExample.near(other, similarity)
                for other_id, similarity in nearest
                if (other := model.examples.get(other_id)) and suggested[0] in other.labels
            ]
            is_gone = suggested[0] not in model.taxonomy.members or (nearest and not evidence)
            if not is_gone and set(suggested) != set(example.labels):
                shown = id, example.text, example.title, example.labels
                yield Suspect(*shown, suggested, reason, confidence, evidence)


def surveying(model: Model) -> Steps[Survey]:
    version, ids = model.version, list(model.examples)[::-1]
    tally, doubts, later = Tally(model.settings.separator), [], set[str]()
    for start in range(0, len(ids), _STEP):
        yield start, len(ids)
        examples = model.examples
        part = [id for id in ids[start : start + _STEP] if id in examples]
        for id, held in zip(part, model.engine.held_out(part), strict=True):
            example = examples[id]
            if held:
                tally.add(example.labels, held.labels)
                doubt = None if id in model.checks.kept else outvoted(example, held, examples)
                doubt = doubt or overruled(example, held.neighbors, later, examples)
            else:
                latest = model.engine.latest_copy(id)
                doubt = overruled(example, [(latest, 1.0)], examples, examples)
            if doubt:
                doubts.append(doubt)
            later.add(id)
    doubts.sort(key=attrgetter("suspicion"), reverse=True)
    return Survey(version, tally.accuracy(), tally.quality(), doubts)


def keep(pipeline: Pipeline, *ids: str) -> None:
    """Say that the labels of suspects are right. They are no longer listed, until they change."""
    pipeline.replica.catch_up()
    examples = [stored_example(pipeline.model, id) for id in ids]
    pipeline.teach([Relabel(each.id, each.labels) for each in examples])
