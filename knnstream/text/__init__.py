"""From text to words (`analyzer`) and from words to hashed features (`features`)."""

from knnstream.text.analyzer import Analyzer

__all__ = ["Analyzer"]
