"""Name a group of texts by a phrase that is cut from one of them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from knnstream.side_fields import own_title
from knnstream.text.analyzer import Analyzer, TitledText
from knnstream.text.characters import AS_LETTERS, HAN_RANGES, WORD_BREAK, split_words
from knnstream.text.normalizing import normalize
from knnstream.text.prior import is_stop_word

_TEXTS, _CHARS = 20, 300  # What is read: the openings of the latest texts.
_SOURCES = 3  # A phrase is cut from one of this many most typical texts.
_MAX_WORDS, _MAX_BYTES = 8, 60
_WORD_COST = 0.3  # As a share of the weightiest word.
_LONGEST_NAME = 8  # Characters.
_ALWAYS = 0.7
_NEGATIONS = ("not", "no", "never", "不", "不再", "不能", "没", "没有", "未", "无", "无法")
_QUESTIONS = ("how", "what", "when", "where", "who", "why")
# Like stop words, these neither begin nor end a phrase.
_LINK_WORDS = (
    "的 vs after am any before into just now over right some than then through under until"
)
_LINKS = frozenset(_LINK_WORDS.split())
_AS_WRITTEN = {ord(WORD_BREAK): None, **{letter: mark for mark, letter in AS_LETTERS.items()}}
_HAN = re.compile(f"[{HAN_RANGES}]")
_CLAUSE_END = re.compile(
    rf"[,;:!?|()\[\]\n。、【】…]|\.(?!{WORD_BREAK}?\d)|(?<=[{HAN_RANGES}]){WORD_BREAK}? "
)

# Given how many of the texts hold each word, says how much each word tells about them.
Weigh = Callable[[Mapping[str, int]], Mapping[str, float]]


class Phrase(NamedTuple):
    text: str
    source: int  # The position of the text that it was cut from.
    support: float = 0.0  # The share of the texts that hold its weightiest word.


def phrase(texts: Sequence[str], analyzer: Analyzer, weigh: Weigh = dict) -> Phrase:
    """The run of words, within one clause, that says the most of what the texts share.

    >>> from knnstream.settings import ModelSettings
    >>> texts = ["Help, the ATM kept my card!", "an ATM has kept my card", "why was my card kept"]
    >>> phrase(texts, Analyzer(ModelSettings())).text
    'ATM kept my card'
    """
    latest = range(max(0, len(texts) - _TEXTS), len(texts))
    segmented = {at: analyzer.segment(texts[at][:_CHARS]) for at in latest}
    words = {at: split_words(text) for at, text in segmented.items()}
    holders = Counter(word for each in words.values() for word in dict.fromkeys(each))
    pairs = Counter(pair for each in words.values() for pair in set(pairwise(each)))
    telling = {word: count for word, count in holders.items() if not _is_empty(word)}
    # A word that only one text has may be a person's name, and is no part of the subject.
    shared = {word: count for word, count in telling.items() if count > 1} or telling or holders
    weights = weigh(shared)
    if not (top := max(weights.values(), default=0)):
        return Phrase("", 0)

    def typicality(at: int) -> float:
        own = dict.fromkeys(words[at])
        return sum([weights.get(word, 0) for word in own]) - top * _WORD_COST * len(own) / 10

    def may_be_edge(word: str, inner: str, together: int) -> bool:
        """Whether a phrase may begin or end at `word`, which `together` texts have by `inner`."""
        if word in _NEGATIONS:
            return True
        if _is_slight(word) or word in _QUESTIONS:
            is_usual = word in _QUESTIONS or 2 * together >= len(words)
            return is_usual and together > 0.6 * holders[inner]
        is_attached = together > 1 and not _is_empty(inner) and not _is_slight(inner)
        return is_attached or holders[word] >= min(max(3, len(words) / 4), len(words) / 2)

    def runs(at: int) -> Iterator[tuple[float, int, list[str]]]:
        for clause in map(split_words, _CLAUSE_END.split(segmented[at])):
            for first, opening in enumerate(clause):
                if opening not in weights and opening not in _NEGATIONS + _QUESTIONS:
                    continue
                if first and clause[first - 1] in _NEGATIONS:  # It would say the opposite.
                    continue
                score, run = 0.0, list[str]()
                for word in clause[first : first + _MAX_WORDS]:
                    if run and len(" ".join([*run, word]).encode()) > _MAX_BYTES:
                        break
                    score += 0 if word in run else weights.get(word, 0) / top
                    score -= _WORD_COST / 2 if _is_empty(word) else _WORD_COST
                    together = pairs[run[-1], word] if run else 1
                    score += (together - 1) / len(words) / 2  # Words that often meet belong so.
                    run.append(word)
                    if len(run) == 2 and not may_be_edge(opening, word, together):
                        break
                    if word in weights and (len(run) == 1 or may_be_edge(word, run[-2], together)):
                        yield score - _terseness(run), at, run.copy()

    sources = sorted(words, key=typicality, reverse=True)[:_SOURCES]
    _, source, run = max((each for at in sources for each in runs(at)), default=(0, 0, []))
    if not run:
        return Phrase("", 0)
    support = holders[max(run, key=lambda word: weights.get(word, 0))] / len(words)
    plain = {at: text.translate(_AS_WRITTEN) for at, text in segmented.items()}
    whole = _completed(_span(run, plain[source]), list(plain.values()), fewest=2)
    # The phrase is erased when its source text is forgotten, so that text must hold all of it.
    source = next((at for at in (source, *plain) if whole in plain[at]), source)
    befores = {at: text.partition(whole)[0] for at, text in plain.items() if whole in text}
    if _HAN.match(whole) and all(before[-1:].isdigit() for before in befores.values()):
        before = befores.get(source, "")  # It begins with a unit, such as 岁.
        whole = before[len(before.rstrip("0123456789.")) :] + whole
    return Phrase(_as_written(whole, texts[source][:_CHARS])[:_MAX_BYTES], source, support)


def whole_words(words: Sequence[str], texts: Sequence[str]) -> Iterator[str]:
    """The words without repeats. A piece of a name that the segmenter split is completed."""
    plain = [normalize(text[:_CHARS]) for text in texts[-_TEXTS:]]
    given: list[str] = []
    for word in words:
        whole = _completed(word, plain, fewest=3) if _HAN.search(word) else word
        added = whole.replace(word, " ")
        is_phrase = len(word) > 1 and any(len(other) > 1 and other in added for other in words)
        whole = word if is_phrase or len(whole) > _LONGEST_NAME else whole
        is_loose = len(whole) == 1 and _HAN.match(whole) and given
        if not is_loose and whole not in given:
            given.append(whole)
            yield whole


def whole_text(document: TitledText) -> str:
    title = own_title(document.title)
    return f"{title}\n{document.text}" if title else document.text


def _is_empty(word: str) -> bool:
    return is_stop_word(word) or word in _LINKS or word in "$£€¥"


def _is_slight(word: str) -> bool:
    return len(word) == 1 or word.isdigit()


def _terseness(run: Sequence[str]) -> float:
    """One word alone says little, unless it is a Chinese one, which is often a whole name."""
    if all(map(_is_slight, run)):
        return 1
    return 0.4 if len(run) == 1 and not _HAN.match(run[0]) else 0


def _span(run: Sequence[str], text: str) -> str:
    """The words with what stands between them in the text."""
    start = text.find(run[0])
    while start >= 0:
        end = start
        for word in run:
            if (found := text.find(word, end)) < 0 or split_words(text[end:found]):
                break
            end = found + len(word)
        else:
            return text[start:end]
        start = text.find(run[0], start + 1)
    return " ".join(run)


def _completed(part: str, texts: Sequence[str], fewest: int) -> str:
    """Add the Han characters that nearly always stand beside it, while `fewest` texts hold it.

    A segmenter splits new names.
    """
    for step in (1, -1):
        part = part[::step]
        rests = [text[::step].partition(part)[2] for text in texts if part in text[::step]]
        while len(rests) >= fewest and len(part.encode()) < _MAX_BYTES:
            [(following, count)] = Counter(rest[:1] for rest in rests).most_common(1)
            needed = max(len(rests), 5) if is_stop_word(following) else _ALWAYS * len(rests)
            if count < needed or not _HAN.match(following) or following in _LINKS:
                break
            part += following
            rests = [rest[1:] for rest in rests if rest.startswith(following)]
        part = part[::step]
    return part


def _as_written(part: str, text: str) -> str:
    """The part in the text's own case and script, unless normalising did more than change those."""
    start = normalize(text).find(part)
    written = text[start : start + len(part)]
    return " ".join((written if normalize(written) == part else part).split())
