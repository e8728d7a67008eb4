"""How familiar a text is, whichever category it belongs to. Below a bar it is novel.

There are three signs: the top score, the `nearness` of the nearest examples, and `typicality`,
which says whether its terms are commoner among the examples than in the traffic.
"""

import math

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.index.layout import Index
from knnstream.engine.index.terms import ABSENT
from knnstream.engine.scores.vectors import slack_of
from knnstream.text.prior import PRIOR_TEXTS

TRAFFIC_BUCKETS = 2**19  # The sampled traffic's terms are counted by the low bits of their hash.


@inlined
def nearness(neighbors: Array, category_size: int) -> float:
    nearest = min(tuning.NEAREST, category_size)
    total = 0.0
    for neighbor in neighbors[:nearest]:
        total += neighbor.value
    return total / nearest


@kernel
def typicality(index: Index, traffic: Array, features: Array) -> float:
    """From -1, if only the traffic has these terms, to 1, if only the examples do."""
    totals = index.totals[0]
    if not totals.sampled:
        return 0.0
    per_example, per_message = 1 / (totals.examples + PRIOR_TEXTS), 1 / totals.sampled
    smoothing = per_example + per_message
    total = own = 0.0
    for feature in features:
        if feature.count <= 0:  # A code or an aside.
            continue
        own += 1
        taught = 0 if feature.slot == ABSENT else index.terms[feature.slot].frequency
        in_examples = taught * per_example
        # One is left out, since it may be this very message.
        in_traffic = max(traffic[feature.term % TRAFFIC_BUCKETS] - 1, 0) * per_message
        total += (in_examples - in_traffic) / (in_examples + in_traffic + smoothing)
    return total / max(own, 1)


@inlined
def familiarity(
    index: Index, calibration: Record, top: float, nearness: float, typicality: float
) -> float:
    """The top score says nothing of it if only votes make that."""
    weight = min(index.parameters[0].vector_weight, 1.0)
    likeness = (weight * top + nearness) / max(weight, tuning.VOTE_WEIGHT)
    if likeness >= calibration.ample_likeness + slack_of(index):
        return math.inf
    return float(likeness + tuning.TYPICALITY_WEIGHT * typicality)


@kernel
def fit_bar(index: Index, calibration: Record, audits: int) -> None:
    """Set the bars by the familiarity of the right answers among that many of the latest audits."""
    ring, end = calibration.familiarities, calibration.audits
    right = total = 0.0
    for audit in range(end - audits, end):
        if not math.isnan(ring[audit % len(ring)]):
            right, total = right + 1, total + min(ring[audit % len(ring)], tuning.SURE_SCORE)
    has_few = index.totals[0].categories <= tuning.FEW_CATEGORIES
    share = tuning.NOVEL_SHARE_OF_FEW if has_few else tuning.NOVEL_SHARE
    rank = int((right + 1) * share * calibration.novel_factor)
    # By bisection, the highest bar that fewer than `rank` of them fall below.
    low, high = -tuning.TYPICALITY_WEIGHT, calibration.ample_likeness + 2 * tuning.TYPICALITY_WEIGHT
    for _ in range(14):
        middle, below = (low + high) / 2, 0
        for audit in range(end - audits, end):
            below += ring[audit % len(ring)] < middle
        low, high = (middle, high) if below < rank else (low, middle)
    usual = min(total / max(right, 1), tuning.AMPLE_LIKENESS)
    calibration.novel_below = max(low, tuning.LEAST_BAR * usual * usual)
    calibration.doubtful_below = calibration.first_bar * math.exp(-right / tuning.FIRST_BAR_FADES)
