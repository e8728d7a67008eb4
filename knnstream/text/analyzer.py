"""Clean and normalise a text, and mark where its words end."""

import functools
import hashlib
import logging
import re
from collections.abc import Callable, Iterable
from typing import Protocol

from knnstream.readings import readings
from knnstream.side_fields import own_title, values_in
from knnstream.text.characters import (
    AS_LETTERS,
    HAN_RANGES,
    PART_END,
    TITLE_END,
    WORD_BREAK,
    split_words,
)
from knnstream.text.cleaning import Parts, split
from knnstream.text.cleaning.identifiers import recurring_parts
from knnstream.text.normalizing import normalize

_HAS_HAN = re.compile(f"[{HAN_RANGES}\u30a1-\u30fa]")  # Or katakana.
_HAS_LETTER = re.compile(r"[^\W_]")
# The segmenters cut all but Han and ASCII into single characters: accented Latin, Cyrillic, kana,
# joined emoji, and the punctuation inside a word.
_CUT_APART = "\u00c0-\u1fff\u200d\u3040-\u30ff\ua000-\ud7af\uff01-\uff5e"
_HAS_CUT_APART = re.compile(f"[{_CUT_APART}]")
_BROKEN_WORD = re.compile(
    f"{WORD_BREAK}(?:(?<=[a-z{_CUT_APART}].)(?=[a-z{_CUT_APART}])|(?=[\u200d\uff01-\uff5e])"
    "|(?<=[\u200d\uff01-\uff5e].)(?![\u3400-\u9fff]))"
)
# Japanese has no spaces. Loanwords are in katakana, and the particles after them in hiragana.
_KANA_CHANGE = re.compile("(?<=[ァ-ー])(?=[ぁ-ゖ])|(?<=[ぁ-ゖ])(?=[ァ-ヺ])")
_STEM_SYLLABLES, _STEM_LETTERS, _STEM_ASCII = 2, 5, 7  # The length of a stem, by its script.
# English gets no stems, which would cost it accuracy. Neither does a segmented text.
_IS_ENGLISH = re.compile(
    r"\b(?:i|my|me|you|it|the|this|is|are|have|do|can|not|how|what|why|where|and|of|for|please)\b"
)
# These two start with a choice of characters, which lets the search skip ahead quickly.
_WORD_PUNCTUATION = re.compile(
    r"""
      \+(?<=[a-z]\+)\+(?![a-z+]) | \+(?<=[a-z0-9]\+)(?![\w+])             # c++, disney+
    | \+(?<=[a-z]\+)(?<![a-z0-9]..)(?![a-z0-9+])                          # a+
    | \#(?<=[a-z]\#)(?<![a-z0-9\#]..)(?![a-z\#])                          # c#, but no hashtag
    | -(?<=[a-z]-)(?<![a-z0-9'-]..)(?![\w-])                              # o-
    | \+(?<!\S.)(?=1\s*\Z) | -(?<!\S.)(?=1\s*\Z)                          # votes: +1, -1
    | \.(?<![a-z0-9.)]\.)(?=net(?![a-z]))
    """,
    re.VERBOSE,
)
_FACE = re.compile(
    r"[-:;=<^>](?:(?<=[:;=])(?<![a-z0-9:;=].)['-]?(?:\)+|\(+|[dp/|])"
    r"|(?<=<)(?<!\w<)/?3|(?<=\^)[_.-]?\^|(?<=>)[_.]<|(?<=-)_+-)(?![\w/])"
)
_HAS_WORD_PUNCTUATION = re.compile(r"[-+#.:;=<>^](?:(?<![.:])|[-'()dp/|]|net)")
_PUNCTUATION_RUN = re.compile(r"[!-#%-/:-@\[-`{-~]+")
_REPEATED = re.compile(r"(.)\1+")
# Sentence punctuation says nothing alone, nor do the dashes that fill an empty field.
_BLANK = re.compile(r"[-\s.,;:!?/_'\"~\x80-\uffff]*")


class SegmenterSettings(Protocol):
    @property
    def segmenter(self) -> str: ...
    @property
    def user_words(self) -> tuple[str, ...]: ...
    @property
    def fields(self) -> tuple[str, ...]: ...


class TitledText(Protocol):
    @property
    def title(self) -> str: ...
    @property
    def text(self) -> str: ...


class Analyzer:
    """Turns a text into the words that the model reads.

    >>> from knnstream.settings import ModelSettings
    >>> Analyzer(ModelSettings()).words("你好，<b>快递</b>三天没有更新, Café C++ :(")
    ['快递', '三天', '没有', '更新', 'café', 'c++', ':(']
    """

    def __init__(self, settings: SegmenterSettings) -> None:
        self._settings = settings

    @functools.cached_property
    def _identity(self) -> str:
        """Equal for two analyzers that read alike."""
        return repr((self._settings.segmenter, self._settings.user_words, self._settings.fields))

    @functools.cached_property
    def _cut(self) -> Callable[[str], Iterable[str]]:
        return _segmenter(self._settings.segmenter, self._settings.user_words)

    @functools.cached_property
    def _punctuated_user_word(self) -> re.Pattern[str] | None:
        """Finds the user's words that would fall apart at their punctuation, such as tcp/ip."""
        words = {normalize(word) for word in self._settings.user_words if not word.isalnum()}
        ordered = sorted(filter(_PUNCTUATION_RUN.search, words), key=lambda w: (-len(w), w))
        if not ordered:
            return None
        return re.compile(f"(?<![a-z0-9])(?:{'|'.join(map(re.escape, ordered))})(?![a-z0-9])")

    def segment(self, text: str) -> str:
        """The sender's own words, normalised, with `WORD_BREAK` where no space parts two words."""
        return self._own_words(split(text))

    def read(self, document: TitledText) -> str:
        """The feature kernel's input: title and own words, then stems, codes and the asides."""
        return self.read_many([document])[0]

    def read_many(self, documents: Iterable[TitledText]) -> list[str]:
        if (known := readings.get()) is None:
            return list(map(self._read, documents))
        return [
            known.get(key := (self._identity, x.title, x.text))
            or known.setdefault(key, self._read(x))
            for x in documents
        ]

    def _read(self, document: TitledText) -> str:
        parts, title = split(document.text), ""
        own = self._own_words(parts) if parts.identifiers else self._segment(parts.own)
        if document.title:
            more = split(own_title(document.title))
            title = self._own_words(more)
            parts.identifiers += more.identifiers
            parts.aside += more.doubtful + more.aside
            fields = [x for x in values_in(document.title) if x[0] in self._settings.fields]
            if fields and (words := split_words(f"{title} {own}")):
                # A term that only its copies have, so that with other fields it is no copy.
                key = ascii((words, fields)).encode()
                parts.aside.append(hashlib.blake2s(key, digest_size=8).hexdigest())
        own = f"{title}{TITLE_END}{own}"
        stems = "" if WORD_BREAK in own or _IS_ENGLISH.search(own) else _stems(own)
        if not (stems or parts.identifiers or parts.aside or parts.doubtful):
            return own
        codes = " ".join([code for each in parts.identifiers for code in recurring_parts(each)])
        rest = self._segment(" ".join(parts.doubtful + parts.aside + parts.identifiers))
        return PART_END.join([own, stems, codes.translate(AS_LETTERS), rest])

    def wording(self, document: TitledText) -> str:
        """Equal for two documents if the model takes them for copies. Empty if it has no words."""
        return " ".join(split_words(self.read(document)))

    def _own_words(self, parts: Parts) -> str:
        own = self._segment(parts.own)
        if parts.identifiers and not (_HAS_LETTER.search(own) or split_words(own)):
            # A text of only links and numbers gets their hash as its word, to match its copies.
            return hashlib.blake2s(" ".join(parts.identifiers).encode(), digest_size=12).hexdigest()
        return own

    def _segment(self, text: str) -> str:
        text = normalize(text)
        if self._punctuated_user_word:
            text = self._punctuated_user_word.sub(_as_letters, text)
        if _HAS_WORD_PUNCTUATION.search(text):
            text = _WORD_PUNCTUATION.sub(_as_letters, _FACE.sub(_as_face, text))
        if _HAS_HAN.search(text):
            segmented = WORD_BREAK.join(self._cut(text))
            if not _HAS_CUT_APART.search(text):
                return segmented
            return _KANA_CHANGE.sub(WORD_BREAK, _BROKEN_WORD.sub("", segmented))
        if _HAS_LETTER.search(text) or split_words(text) or _BLANK.fullmatch(text):
            return text
        return _PUNCTUATION_RUN.sub(_as_face, text)  # With no word, "@_@" is all that it says.

    def words(self, text: str) -> list[str]:
        return split_words(self.segment(text))

    def document_words(self, document: TitledText) -> list[str]:
        return self.words(own_title(document.title)) + self.words(document.text)


def _stems(text: str) -> str:
    """How the longer words begin. Korean or Turkish joins particles and endings to them."""
    stems = []
    for word in split_words(text):
        size = _STEM_ASCII if word.isascii() else _STEM_LETTERS
        size = _STEM_SYLLABLES if "가" <= word[0] <= "힣" else size
        if len(word) > size and not any(map(str.isdigit, word)):
            stems.append(word[:size])
    return " ".join(stems)


def _as_letters(match: re.Match[str]) -> str:
    return match[0].translate(AS_LETTERS)


def _as_face(match: re.Match[str]) -> str:
    """A word of its own, the same for :) and :-)))."""
    face = _REPEATED.sub(r"\1", match[0].replace(":-", ":").replace(";-", ";"))
    return f" {face.translate(AS_LETTERS)} "


@functools.lru_cache(maxsize=2)
def _segmenter(name: str, user_words: tuple[str, ...]) -> Callable[[str], Iterable[str]]:
    # Importing either one loads its dictionary.
    if name == "jieba":
        import jieba

        jieba.setLogLevel(logging.CRITICAL)
        segmenter = jieba.Tokenizer()
        # Its own start-up trusts a cache file in the shared temporary folder.
        segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
        segmenter.initialized = True
    else:
        import rjieba

        segmenter = rjieba.Jieba() if user_words else rjieba
    for word in user_words:
        segmenter.add_word(normalize(word), None, None)
    cut: Callable[[str], Iterable[str]] = segmenter.cut
    return cut
