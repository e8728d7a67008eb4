"""Score each example as if it had never been learned, to find wrong labels and weak categories."""

from typing import Literal

from msgspec import Struct

from knnstream.model.model import Model
from knnstream.review.items import Example, SimilarExample
from knnstream.review.steps import Steps


class Suspect(Example):
    """An example whose label may be wrong.

    `overruled`: a later example with the same text, or nearly so, has other labels.
    `outvoted`: the other examples would give this text another label.
    """

    suggested: tuple[str, ...]
    reason: Literal["overruled", "outvoted"]
    confidence: float  # in the suggestion
    evidence: list[SimilarExample]  # the nearest examples that have the suggested label


class Quality(Struct):
    """How well a category is told from the others. A share of nothing is None."""

    examples: int
    precision: float | None
    recall: float | None
    confused_with: str | None  # where most of its mistakes go


class Survey(Struct):
    model_version: int
    accuracy: float | None
    quality: dict[str, Quality]  # for each node of the taxonomy
    suspects: list[Suspect]  # the likeliest first

    def open_suspects(self, model: Model) -> list[Suspect]:
        """Those that nobody has relabelled or forgotten since the survey."""
        return [
            each
            for each in self.suspects
            if (now := model.examples.get(each.id)) and now.labels == each.labels
        ]


def surveying(model: Model) -> Steps[Survey]:
    yield 0, len(model.examples)
    suspects = [
        Suspect(
            *(each.id, each.text, "", each.labels, each.later_labels, "overruled", 1.0),
            [SimilarExample.near(model.examples[each.later_id], 1.0)],
        )
        for each in model.conflicts()
    ]
    return Survey(model.version, None, {}, suspects)
