"""Turn the kernels' verdicts into results."""

from collections.abc import Sequence

from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.kernels.judging import RANKED, Verdicts
from knnstream.engine.tuning import EVEN_ODDS
from knnstream.engine.walk import walk
from knnstream.events import Document
from knnstream.results import Candidate, Result, Status, UnknownReason
from knnstream.settings import ModelSettings

CANDIDATES = 3


def answers(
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
    margin, min_confidence = settings.margin, settings.min_confidence
    multi_label = settings.multi_label
    results: list[Result] = []
    for row, document in enumerate(documents):
        ranked, is_novel, is_doubtful, number, lead, _, copy, _, _ = summaries[row]
        ranking = candidates[row * width : row * width + (ranked if ranked < width else width)]
        cluster = f"c{number}" if number >= 0 else None
        if is_novel or not ranking:
            reason: UnknownReason = "novel" if is_novel else "blank"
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
