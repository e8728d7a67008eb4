"""Let the fields beside a text shift its confidences, by Bayes' rule.

As terms of the text, a few coincidences in a useless field would outweigh the words.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from knnstream.engine import tuning
from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.kernels.judging import Verdicts

Lifts = Mapping[str, float]  # How many times as likely each label becomes.


def lifts(with_value: Counter[str], with_field: Counter[str]) -> Lifts:
    """From the labels of the examples with a value, and of all that have its field.

    They are shrunk to nothing unless a chi-squared test tells them from chance (James-Stein).
    """
    count, total, freedom = with_value.total(), with_field.total(), len(+with_field) - 1
    raw = {x: with_value[x] * total / (count * n) for x, n in with_field.items() if n and count}
    chi_squared = sum(with_value[label] * lift for label, lift in raw.items()) - count
    chance = freedom + tuning.FIELD_DEVIATIONS * math.sqrt(2 * max(freedom, 0))
    if count < 2 or freedom < 1 or chi_squared <= chance:
        return {}
    return {label: lift + (1 - lift) * chance / chi_squared for label, lift in raw.items()}


def weigh(
    verdicts: Verdicts, row: int, names: Sequence[str], evidence: Sequence[Lifts], multi_label: bool
) -> None:
    """Rank a text's categories anew, unless an example with that text and those fields decides."""
    summary = verdicts.summaries[row]
    if not (size := summary["ranked"]) or summary["copy"] != NO_SLOT:
        return
    categories, before = verdicts.categories[row, :size], verdicts.confidences[row, :size]
    factors = [math.prod(each.get(names[n], 1) for each in evidence) for n in categories.tolist()]
    odds = np.maximum(before, 1e-5) * factors  # Confidences are rounded.
    after = odds / (odds + 1 - before if multi_label else odds.sum() + max(1 - before.sum(), 0))
    order = np.argsort(-after, kind="stable")
    categories[:], before[:] = categories[order], after[order].round(4)
    behind = np.log(after.max() / after[order]) / (tuning.SHARPNESS * tuning.FULL_SCORE)
    verdicts.scores[row, :size], summary["lead"] = 1 - behind, behind[1] if size > 1 else 1
