"""Normalise a text and mark where its Chinese words end."""

import functools
import logging
import re
import unicodedata
from collections.abc import Callable, Iterable

import opencc

from knnstream.events import Document, Learn
from knnstream.limits import MAX_TEXT_CHARS
from knnstream.settings import ModelSettings

# Ends a word without ending a run of Han characters, as a space or a comma does.
WORD_BREAK = "\x1f"
HAN = "\u3400-\u9fff\U00020000-\U000323af"
EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"

_HAS_HAN = re.compile(f"[{HAN}]")
_WORD = re.compile(f"[{EMOJI}]|[^\\W_{EMOJI}]+")
# The segmenters cut accented Latin, Greek, Cyrillic, kana and so on into single letters.
_OTHER_SCRIPT = "\u00c0-\u1fff\u3040-\u30ff\uac00-\ud7af"
_HAS_OTHER_SCRIPT = re.compile(f"[{_OTHER_SCRIPT}]")
_BROKEN_WORD = re.compile(f"(?<=[a-z{_OTHER_SCRIPT}]){WORD_BREAK}(?=[a-z{_OTHER_SCRIPT}])")
# OpenCC stops at a NUL, and neither it nor rjieba takes half of a surrogate pair.
_UNSAFE = re.compile("[\x00\x1e\x1f\ud800-\udfff]")
_PIECE = 1000
_simplify: Callable[[str], str] = opencc.OpenCC("t2s").convert


def normalize(text: str) -> str:
    """Fold width, case and traditional characters.

    >>> normalize("ＩＰＨＯＮＥ１５無法登錄")
    'iphone15无法登录'
    """
    if not text.isprintable():
        text = _UNSAFE.sub(" ", text)
    if text.isascii():
        return text.lower()
    return _simplify(_nfkc(text)[:MAX_TEXT_CHARS].casefold())  # It may have grown eighteenfold.


def _nfkc(text: str) -> str:
    if len(text) > _PIECE:  # Sorting a run of combining marks takes quadratic time.
        return _nfkc(text[:_PIECE]) + _nfkc(text[_PIECE:])
    # In two steps, since CPython can then skip its slow composing for most Chinese texts.
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text))


class Analyzer:
    """
    >>> Analyzer(ModelSettings()).words("快递三天没有更新, Café!")
    ['快递', '三天', '没有', '更新', 'café']
    """

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings

    @functools.cached_property
    def _cut(self) -> Callable[[str], Iterable[str]]:
        return _segmenter(self._settings.segmenter, self._settings.user_words)

    def segment(self, text: str) -> str:
        """Return the normalised text with `WORD_BREAK` between words that nothing else parts."""
        text = normalize(text[:MAX_TEXT_CHARS])
        if not _HAS_HAN.search(text):
            return text
        segmented = WORD_BREAK.join(self._cut(text))
        return _BROKEN_WORD.sub("", segmented) if _HAS_OTHER_SCRIPT.search(text) else segmented

    def words(self, text: str) -> list[str]:
        return _WORD.findall(self.segment(text))

    def document_words(self, document: Document | Learn) -> list[str]:
        return self.words(document.title) + self.words(document.text)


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
