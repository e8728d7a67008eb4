"""A text tagger that learns from every label. Start with `Classifier`."""

from typing import TYPE_CHECKING

from knnstream.errors import InputError, KnnstreamError, SettingsError, SnapshotError
from knnstream.results import Result

if TYPE_CHECKING:
    from knnstream.classifier import Classifier

__all__ = ["Classifier", "InputError", "KnnstreamError", "Result", "SettingsError", "SnapshotError"]


def __getattr__(name: str) -> object:
    # Importing numba takes most of a second, which `knnstream --help` must not pay.
    if name == "Classifier":
        from knnstream.classifier import Classifier

        return Classifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
