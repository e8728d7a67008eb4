"""Tag documents with the engine: choose how to read each, score it, and make its result."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from knnstream.engine.answers import answers
from knnstream.engine.kernels.judging import Verdicts
from knnstream.engine.parts import PartChooser
from knnstream.engine.scorer import CHUNK, Scorer
from knnstream.engine.tuning import EVEN_ODDS, SURE_OF_WORDS
from knnstream.events import Document
from knnstream.results import Result
from knnstream.settings import ModelSettings

Encode = Callable[[Sequence[Document]], list[bytes]] | None  # None answers from the words.


class Tagged(NamedTuple):
    results: list[Result]
    read: list[Document]  # What was read of each document.
    novel: list[int]  # Positions.
    segmented: list[str]  # Each document's words, so that nobody need find them again.
    vectors: dict[int, bytes]  # By position, of the documents whose words left doubt.


def tag(
    scorer: Scorer,
    chooser: PartChooser,
    documents: Sequence[Document],
    settings: ModelSettings,
    version: int,
    encode: Encode,
) -> Tagged:
    read = list(chooser.readings(documents))
    results: list[Result] = []
    segmented: list[str] = []
    vectors: dict[int, bytes] = {}
    for start in range(0, len(read), CHUNK):
        some = read[start : start + CHUNK]
        # A vote may well decide a further label.
        verdicts = scorer.judge(some, settings.multi_label, thorough=settings.multi_label)
        results += answers(some, verdicts, scorer.slots.labels, settings, version)
        segmented += scorer.segmented
        if encode and scorer.meaning and scorer.meaning.is_ready:
            doubtful = [start + row for row in _doubtful_rows(verdicts, results[start:])]
            some = [read[position] for position in doubtful]
            verdicts = scorer.judge_with_meaning(some, new := encode(some), settings.multi_label)
            better = answers(some, verdicts, scorer.slots.labels, settings, version)
            for position, result, vector in zip(doubtful, better, new, strict=True):
                results[position], vectors[position] = result, vector
    novel = []
    for position in [place for place, each in enumerate(results) if each.reason]:
        # Wording that nobody has taught, such as a new signature, may have drowned the request.
        if part := chooser.familiar_part(read[position]):
            [result] = _answers(scorer, [part], settings, version)
            if result.status == "known" and result.confidence >= EVEN_ODDS:
                results[position], read[position] = result, part
        if results[position].reason == "novel":
            novel.append(position)
    return Tagged(results, read, novel, segmented, vectors)


def _doubtful_rows(verdicts: Verdicts, results: Sequence[Result]) -> list[int]:
    """Where the words leave doubt, and no example of the same text or nearly so decides."""
    pinned = verdicts.summaries["pinned"][: len(results)].tolist()
    return [row for row, result in enumerate(results) if not (pinned[row] or _is_settled(result))]


def _is_settled(result: Result) -> bool:
    if result.status != "known":
        return result.reason == "blank"
    best, *others = (each.confidence for each in result.candidates)
    return min([best, *(max(each, 1 - each) for each in others)]) >= SURE_OF_WORDS


def _answers(
    scorer: Scorer, documents: Sequence[Document], settings: ModelSettings, version: int
) -> list[Result]:
    verdicts = scorer.judge(documents, settings.multi_label)
    return answers(documents, verdicts, scorer.slots.labels, settings, version)
