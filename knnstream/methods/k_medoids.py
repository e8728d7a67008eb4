"""`k-medoids`, and the `k-means` form that its paper compares it with."""

from dataclasses import dataclass

from scipy.sparse import csr_array

from knnstream.methods.balls import BallKNN
from knnstream.methods.base import Count, Seed
from knnstream.methods.partition import means, medoids, partition
from knnstream.methods.selection import Selection
from knnstream.methods.training_set import Integers, TrainingSet
from knnstream.methods.vectors import document_frequency


@dataclass(kw_only=True, eq=False)
class KMedoidsKNN(BallKNN):
    """Skip a cluster when the text is less like its medoid than its least similar member is."""

    selection: Selection = "frequency"
    stop_list: bool = True
    k: Count = 20
    clusters_per_class: Count = 3
    seed: Seed = 0

    def _paper_features(self, counts: csr_array) -> int:
        """The paper keeps the words that are in at least 200 of its 2,905 texts."""
        return int((document_frequency(counts) >= 200 / 2905 * counts.shape[0]).sum())

    def _fit(self, examples: TrainingSet) -> None:
        size = self.clusters_per_class * len(examples.names)
        self._fit_balls(examples, *partition(examples.vectors, size, self._centres_of, self.seed))

    def _centres_of(self, vectors: csr_array, clusters: Integers) -> csr_array:
        return medoids(vectors, clusters)


class KMeansKNN(KMedoidsKNN):
    """The same with each cluster's mean as its centre."""

    def _centres_of(self, vectors: csr_array, clusters: Integers) -> csr_array:
        return means(vectors, clusters)
