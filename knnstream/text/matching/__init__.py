"""Finds users' words and patterns in a text, in time that is linear in its length.

The text is not cleaned first, so its numbers and links can be matched.
"""

from knnstream.text.matching.folding import fold
from knnstream.text.matching.patterns import PatternFinder
from knnstream.text.matching.words import WordFinder

__all__ = ["PatternFinder", "WordFinder", "fold"]
