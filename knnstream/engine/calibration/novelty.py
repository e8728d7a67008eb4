"""How familiar a text is, whichever category it belongs to. Below a bar it is novel.

There are three signs: the top score, the `nearness` of the nearest examples, and `typicality`,
which says whether its terms are commoner among the examples than in the traffic.
"""

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, Record, inlined, kernel
from knnstream.engine.index.layout import Index
from knnstream.engine.index.terms import ABSENT
from knnstream.text.prior import PRIOR_TEXTS

TRAFFIC_BUCKETS = 2**19  # The sampled traffic's terms are counted by the low bits of their hash.
_NEAREST = 5
# With `ample_top` it suffices, even where the examples are all near copies or unlike the traffic.
_AMPLE_NEARNESS = 0.3
FAMILIAR = 8.0  # Higher than any bar.


@inlined
def nearness(neighbors: Array, category_size: int) -> float:
    nearest = min(_NEAREST, category_size)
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
def familiarity(calibration: Record, top: float, nearness: float, typicality: float) -> float:
    likeness: float = calibration.top_weight * top + nearness
    if likeness >= calibration.top_weight * calibration.ample_top + _AMPLE_NEARNESS:
        return FAMILIAR
    if nearness >= tuning.AMPLE_ALONE:
        return FAMILIAR
    return float(likeness + calibration.typicality_weight * typicality)
