"""How a text is read: `cleaning`, `normalizing`, words (`analyzer`), hashed `features`."""

from knnstream.text.analyzer import Analyzer

__all__ = ["Analyzer"]
