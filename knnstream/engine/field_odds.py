"""Let the fields beside a text shift its confidences, by Bayes' rule.

As terms of the text, a few coincidences in a useless field would outweigh the words.
"""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.kernels.judging import Verdicts
from knnstream.events import Document
from knnstream.settings import ModelSettings
from knnstream.side_fields import FieldCounts, values_in


def _lifts(with_value: Counter[str], with_field: Counter[str]) -> Mapping[str, float]:
    """How many times as likely a value makes each label, shrunk by what chance explains."""
    count, total, freedom = with_value.total(), with_field.total(), len(with_field) - 1
    raw = {label: with_value[label] * total / (count * n) for label, n in with_field.items()}
    chi_squared = sum(n * raw[label] for label, n in with_value.items()) - count
    chance = freedom + tuning.FIELD_DEVIATIONS * math.sqrt(2 * freedom)
    if count < 2 or not 0 < chance < chi_squared:
        return {}
    return {label: lift + (1 - lift) * chance / chi_squared for label, lift in raw.items()}


def weigh(
    documents: Sequence[Document],
    out: Verdicts,
    labels: Sequence[str],
    counts: FieldCounts,
    settings: ModelSettings,
) -> None:
    """Rank each text's categories anew, unless an example has that text and those fields."""
    lifts_of = functools.cache(lambda name, value: _lifts(counts[name, value], counts[name, ""]))
    for row, document in enumerate(documents):
        known = (x for x in values_in(document.title) if x[0] in settings.fields and x in counts)
        summary, evidence = out.summaries[row], [lifts for x in known if (lifts := lifts_of(*x))]
        if not (evidence and (size := summary["ranked"]) and summary["copy"] == NO_SLOT):
            continue
        ranked, before = out.categories[row, :size], out.confidences[row, :size]
        factors = [math.prod(each.get(labels[n], 1) for each in evidence) for n in ranked.tolist()]
        odds = np.maximum(before * factors, 1e-9)  # A confidence may be rounded to zero.
        rivals = odds.sum() - odds + max(1 - before.sum(), 0)
        after = odds / (odds + (1 - before if settings.multi_label else rivals))
        order = np.argsort(-after, kind="stable")
        ranked[:], before[:] = ranked[order], after[order].round(4)
        behind = np.log(after.max() / after[order]) / (tuning.SHARPNESS * tuning.FULL_SCORE)
        out.scores[row, :size], summary["lead"] = 1 - behind, behind[1] if size > 1 else 1
