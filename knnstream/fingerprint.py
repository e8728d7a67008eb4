"""What the index depends on besides the examples. When it changes, the index is rebuilt."""

import functools
import hashlib
from importlib import metadata

import msgspec

from knnstream.settings import ModelSettings

# Raise this with any change that makes the same events give other arrays.
ALGORITHM = 2


@functools.lru_cache(maxsize=4)
def fingerprint(settings: ModelSettings) -> str:
    parts = (
        ALGORITHM,
        [metadata.version(package) for package in (settings.segmenter, "jieba", "opencc")],
        settings.segmenter,
        settings.user_words,
        settings.title_weight,
        float(settings.vector_weight),
        settings.index,
    )
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]
