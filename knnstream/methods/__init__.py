"""The published kNN variants, as batch classifiers on numpy and scipy.sparse.

>>> method = create_method("knn:k=1")
>>> method.fit(["refund my order", "parcel is late"], ["billing", "shipping"]).predict(["refund"])
['billing']
"""

from dataclasses import fields
from typing import Any

from knnstream.errors import SettingsError
from knnstream.methods.base import KNN, Method
from knnstream.methods.knnfw import KNNFW
from knnstream.methods.ml_knn import MLKNN, WeightedMLKNN
from knnstream.methods.narrowing import DMKNN, ClusterKNN, DomainKNN, KMeansKNN, KMedoidsKNN
from knnstream.methods.reducing import InformationKNN, RandomSampleKNN, Representatives
from knnstream.methods.vectors import TfIdf, Vocabulary
from knnstream.settings import ModelSettings

__all__ = ["METHODS", "InformationKNN", "Method", "TfIdf", "Vocabulary", "create_method"]

METHODS: dict[str, type[Method]] = {
    "knn": KNN,
    "cluster": ClusterKNN,
    "dm-knn": DMKNN,
    "knnfw": KNNFW,
    "ml-knn": MLKNN,
    "weighted-ml-knn": WeightedMLKNN,
    "domain": DomainKNN,
    "representatives": Representatives,
    "information": InformationKNN,
    "random": RandomSampleKNN,
    "k-medoids": KMedoidsKNN,
    "k-means": KMeansKNN,
}


def create_method(description: str, settings: ModelSettings | None = None) -> Method:
    """Build the method that `NAME[:key=value,...]` describes.

    >>> create_method("domain:k=30,left_out=0.1").get_params()["left_out"]
    0.1
    """
    name, _, assignments = (part.strip() for part in description.partition(":"))
    if name not in METHODS:
        raise SettingsError(f"unknown method {name!r}: choose from {', '.join(METHODS)}")
    keys = [field.name for field in fields(METHODS[name]) if field.name != "settings"]
    parameters: dict[str, Any] = {}
    for assignment in filter(str.strip, assignments.split(",")):
        key, equals, value = (part.strip() for part in assignment.partition("="))
        key = key.replace("-", "_")
        if key not in keys or not equals:
            raise SettingsError(
                f"method {name}: {assignment!r} is not key=value with a key from {', '.join(keys)}"
            )
        parameters[key] = value
    try:
        return METHODS[name](settings=settings or ModelSettings(), **parameters)
    except SettingsError as error:
        raise SettingsError(f"method {name}: {error}") from None
