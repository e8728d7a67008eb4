"""`domain`: kNN within the classes whose distribution domain holds the text."""

from dataclasses import dataclass

from knnstream.methods.balls import BallKNN
from knnstream.methods.base import Count
from knnstream.methods.training_set import TrainingSet
from knnstream.methods.vectors import unit_rows
from knnstream.settings import Share


@dataclass(kw_only=True, eq=False)
class DomainKNN(BallKNN):
    """A class's domain is the ball around its mean that leaves out the share `left_out` of it.

    Among unit vectors, a bound on the distance to the mean is a bound on the cosine with it.
    """

    paper_features = 1000
    k: Count = 50
    left_out: Share = 0.04

    def _fit(self, examples: TrainingSet) -> None:
        centres = unit_rows(examples.membership.T @ examples.vectors)
        self._fit_balls(examples, examples.classes, centres, self.left_out)
