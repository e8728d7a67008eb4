"""Turn the kernels' verdicts into results."""

from collections.abc import Sequence

from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.kernels.judging import RANKED, Verdicts
from knnstream.engine.walk import walk
from knnstream.events import Document
from knnstream.results import Candidate, Result
from knnstream.settings import ModelSettings

CANDIDATES = 3
# In multi-label mode, a further label must be this likely to apply.
_APPLIES = 0.5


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
    results: list[Result] = []
    summaries = verdicts.summaries[:size].tolist()
    for row, (document, summary) in enumerate(zip(documents, summaries, strict=True)):
        ranked, is_novel, is_doubtful, cluster, lead, _, copy, _, _ = summary
        ranking = candidates[row * width : row * width + (ranked if ranked < width else width)]
        result = Result(document.id, "unknown", None, [], 0.0, ranking[:CANDIDATES], None, version)
        results.append(result)
        if is_novel:
            result.reason = "novel"
            continue
        if cluster >= 0:
            result.cluster = f"c{cluster}"
        if not ranking:
            result.reason = "blank"
            continue
        best = ranking[0]
        label: str | None = best.label
        confidence = best.confidence
        # A sure best category that leads all others survives alone on every level. So does the
        # first of several labels that this very text was given.
        clear = lead > settings.margin or settings.multi_label or copy != NO_SLOT
        if not clear or confidence < settings.min_confidence:
            label, confidence = _walk(verdicts, row, ranked, names, settings)
        if is_doubtful and label != best.label:
            result.reason, result.cluster = "novel", None
            continue
        if label is None:
            result.reason = "unsure"
            continue
        result.status = "known" if label == best.label else "partial"
        result.label, result.labels, result.confidence = label, [label], confidence
        if settings.multi_label and label == best.label:
            enough = max(_APPLIES, settings.min_confidence)
            result.labels += [each.label for each in ranking[1:] if each.confidence >= enough]
    return results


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
