"""Tag documents with the engine: choose how to read each, score it, and make its result."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from knnstream.engine.features import Texts
from knnstream.engine.field_odds import weigh
from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.kernels.judging import CLOSED, MULTI_LABEL, RANKED, Verdicts
from knnstream.engine.parts import PartChooser
from knnstream.engine.scorer import CHUNK, Scorer
from knnstream.engine.tuning import EVEN_ODDS, SURE_OF_WORDS
from knnstream.engine.walk import walk
from knnstream.events import Document
from knnstream.results import CANDIDATES, Candidate, Result, Status, UnknownReason
from knnstream.settings import ModelSettings
from knnstream.side_fields import FieldCounts

Encode = Callable[[Sequence[Document]], list[bytes]] | None  # None answers from the words.
Packed = dict[int, tuple[list[Document], Texts]]  # Each chunk, by its first position.


class Tagged(NamedTuple):
    results: list[Result]
    read: list[Document]  # What was read of each document.
    novel: list[int]  # Positions.
    segmented: list[str]  # Each document's words, so that nobody need find them again.
    vectors: dict[int, bytes]  # By position, of the documents whose words left doubt.
    packed: Packed  # For the further questions, which then need not segment the texts again.


def tag(
    scorer: Scorer,
    chooser: PartChooser,
    documents: Sequence[Document],
    settings: ModelSettings,
    version: int,
    encode: Encode,
    counts: FieldCounts,
    packed: Packed,
) -> Tagged:
    def answers(some: Sequence[Document], verdicts: Verdicts) -> list[Result]:
        if settings.fields:
            weigh(some, verdicts, scorer.slots.labels, counts, settings)
        return _answers(some, verdicts, scorer.slots.labels, settings, version)

    read = list(chooser.readings(documents))
    results: list[Result] = []
    segmented: list[str] = []
    vectors: dict[int, bytes] = {}
    mode = MULTI_LABEL * settings.multi_label | CLOSED * settings.closed
    for start in range(0, len(read), CHUNK):
        some = read[start : start + CHUNK]
        is_packed = start in packed and packed[start][0] == some
        texts = packed[start][1] if is_packed else scorer.pack(some)
        if settings.questions:
            packed[start] = some, texts
        # A vote may well decide a further label.
        verdicts = scorer.judge_packed(texts, mode, thorough=settings.multi_label)
        results += answers(some, verdicts)
        segmented += () if is_packed else scorer.segmented
        if encode and scorer.meaning and scorer.meaning.is_ready:
            doubtful = [start + row for row in _doubtful_rows(verdicts, results[start:])]
            some = [read[position] for position in doubtful]
            new = encode(some)
            scorer.meaning.judge(scorer.pack(some), new, mode, verdicts)
            better = answers(some, verdicts)
            for position, result, vector in zip(doubtful, better, new, strict=True):
                results[position], vectors[position] = result, vector
    novel = []
    for position in [place for place, each in enumerate(results) if each.reason]:
        # Wording that nobody has taught, such as a new signature, may have drowned the request.
        if part := chooser.familiar_part(read[position]):
            [result] = answers([part], scorer.judge([part], mode))
            if result.status == "known" and result.confidence >= EVEN_ODDS:
                results[position], read[position] = result, part
        if results[position].reason == "novel":
            novel.append(position)
    return Tagged(results, read, novel, segmented, vectors, packed)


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
    documents: Sequence[Document],
    verdicts: Verdicts,
    names: Sequence[str],
    settings: ModelSettings,
    version: int,
) -> list[Result]:
    size = len(documents)
    width = RANKED if settings.multi_label else CANDIDATES
    # All at once is much faster than row by row. Places past a row's `ranked` are left out below.
    numbers = verdicts.categories[:size, :width].ravel().tolist() if names else []
    confidences = verdicts.confidences[:size, :width].ravel().tolist()
    candidates = list(map(Candidate, map(names.__getitem__, numbers), confidences))
    summaries = verdicts.summaries[:size].tolist()
    min_confidence = settings.min_confidence
    margin = -1.0 if settings.closed else settings.margin  # A close call still has an answer.
    multi_label = settings.multi_label
    unlike: UnknownReason = "unsure" if settings.closed else "novel"
    results: list[Result] = []
    for row, document in enumerate(documents):
        ranked, is_novel, is_doubtful, number, lead, _, copy, _, _ = summaries[row]
        ranking = candidates[row * width : row * width + (ranked if ranked < width else width)]
        cluster = f"c{number}" if number >= 0 else None
        if is_novel or not ranking:
            reason: UnknownReason = unlike if is_novel else "blank"
            results.append(_unknown(document, ranking, cluster, version, reason))
            continue
        best = ranking[0]
        label: str | None = best.label
        confidence = best.confidence
        # A sure best category that leads all others survives alone on every level. So does the
        # first of several labels that this very text was given.
        if confidence < min_confidence or not (lead > margin or multi_label or copy != NO_SLOT):
            label, confidence = _walk(verdicts, row, ranked, names, settings)
        if label is None or (is_doubtful and label != best.label):
            reason = "novel" if is_doubtful else "unsure"
            results.append(_unknown(document, ranking, cluster, version, reason))
            continue
        status: Status = "known" if label == best.label else "partial"
        labels = [label]
        if multi_label:
            enough = max(EVEN_ODDS, min_confidence)
            if status == "known":
                labels += [each.label for each in ranking[1:] if each.confidence >= enough]
            del ranking[CANDIDATES:]
        results.append(
            Result(document.id, status, label, labels, confidence, ranking, cluster, version)
        )
    return results


def _unknown(
    document: Document,
    ranking: list[Candidate],
    cluster: str | None,
    version: int,
    reason: UnknownReason,
) -> Result:
    cluster = None if reason == "novel" else cluster
    candidates = ranking[:CANDIDATES]
    return Result(document.id, "unknown", None, [], 0.0, candidates, cluster, version, reason)


def _walk(
    verdicts: Verdicts, row: int, ranked: int, names: Sequence[str], settings: ModelSettings
) -> tuple[str | None, float]:
    labels = [names[number] for number in verdicts.categories[row, :ranked].tolist()]
    confidences = verdicts.confidences[row, :ranked].tolist()
    if settings.multi_label:
        # These labels do not exclude each other: count each only where none before it applies.
        none_yet = 1.0
        for place, confidence in enumerate(confidences):
            confidences[place] = none_yet * confidence
            none_yet *= 1 - confidence
    return walk(labels, verdicts.scores[row, :ranked].tolist(), confidences, settings)
