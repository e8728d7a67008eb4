"""Tag documents with the engine: choose how to read each, score it, and make its result."""

from collections.abc import Sequence
from typing import NamedTuple

from knnstream.engine.answers import answers
from knnstream.engine.parts import PartChooser
from knnstream.engine.scorer import CHUNK, Scorer
from knnstream.events import Document
from knnstream.results import Result
from knnstream.settings import ModelSettings

_SURE_OF_A_PART = 0.5  # The confidence from which a part of a text answers for all of it.


class Tagged(NamedTuple):
    results: list[Result]
    read: list[Document]  # What was read of each document.
    novel: list[int]  # Positions.
    segmented: list[str]  # Each document's words, so that nobody need find them again.


def tag(
    scorer: Scorer,
    chooser: PartChooser,
    documents: Sequence[Document],
    settings: ModelSettings,
    version: int,
) -> Tagged:
    read = list(chooser.without_boilerplate(documents))
    results: list[Result] = []
    segmented: list[str] = []
    for start in range(0, len(read), CHUNK):
        results += _answers(scorer, read[start : start + CHUNK], settings, version)
        segmented += scorer.segmented
    novel = []
    for position in [place for place, each in enumerate(results) if each.reason]:
        # Wording that nobody has taught, such as a new signature, may have drowned the request.
        if part := chooser.familiar_part(read[position]):
            [result] = _answers(scorer, [part], settings, version)
            if result.status == "known" and result.confidence >= _SURE_OF_A_PART:
                results[position], read[position] = result, part
        if results[position].reason == "novel":
            novel.append(position)
    return Tagged(results, read, novel, segmented)


def _answers(
    scorer: Scorer, documents: Sequence[Document], settings: ModelSettings, version: int
) -> list[Result]:
    verdicts = scorer.judge(documents, settings.multi_label)
    return answers(documents, verdicts, scorer.slots.labels, settings, version)
