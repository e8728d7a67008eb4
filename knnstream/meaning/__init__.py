"""Sentence encoders: what turns a text into a vector of its meaning. See docs/meaning.md."""

from knnstream.meaning.encoder import Encoder, encoding_threads, load_encoder, watching_encoding

__all__ = ["Encoder", "encoding_threads", "load_encoder", "watching_encoding"]
