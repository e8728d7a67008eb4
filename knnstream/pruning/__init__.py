"""Shrink a model to a number of examples a category.

>>> from knnstream.events import Learn
>>> from knnstream.settings import ModelSettings
>>> texts = ["refund please", "refund my order please", "my order", "parcel is late"]
>>> examples = [Learn(text, text, ("late" if "late" in text else "refund",)) for text in texts]
>>> [example.id for example in surplus(examples, ModelSettings(), keep=1)]
['refund please', 'my order']
"""

from knnstream.pruning.holdout import Holdout
from knnstream.pruning.removal import remove
from knnstream.pruning.selection import STRATEGIES, surplus

__all__ = ["STRATEGIES", "Holdout", "remove", "surplus"]
