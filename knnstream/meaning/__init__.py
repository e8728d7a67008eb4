"""Sentence encoders: what turns a text into a vector of its meaning. See docs/meaning.md."""

from knnstream.meaning.encoder import Encoder, is_loading, load_encoder
from knnstream.meaning.progress import watching_encoding

__all__ = ["Encoder", "is_loading", "load_encoder", "watching_encoding"]
