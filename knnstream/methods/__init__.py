"""The published kNN variants, as batch classifiers on numpy and scipy.sparse.

>>> method = create_method("knn:k=1")
>>> method.fit(["refund my order", "parcel is late"], ["billing", "shipping"]).predict(["refund"])
['billing']
"""

from knnstream.methods.base import Method
from knnstream.methods.information import InformationKNN
from knnstream.methods.registry import METHODS, create_method
from knnstream.methods.vectors import TfIdf, Vocabulary

__all__ = ["METHODS", "InformationKNN", "Method", "TfIdf", "Vocabulary", "create_method"]
