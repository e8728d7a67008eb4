"""Tell how labels come: fairly drawn or `picked` by their answers, mixed or `grouped` by category.

Only fairly drawn examples can say how often the model is right. People often label only the
mistakes, or only the doubtful answers. For each habit the log-likelihood ratio against fair
labelling is summed up, within bounds so that it can turn quickly. An example is judged by the
labels before it: its own outcome must not select it.
"""

import math

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, Record, inlined, kernel


@inlined
def note_category(calibration: Record, category: int) -> None:
    calibration.in_a_run = category == calibration.last_category
    calibration.last_category = category
    calibration.run_share += (calibration.in_a_run - calibration.run_share) / tuning.RUN_MEMORY
    calibration.grouped = calibration.run_share > (1 + calibration.repeat_chance) / 2


@inlined
def fit_repeat_chance(calibration: Record, sizes: Array) -> None:
    total = squares = 0.0
    for size in sizes:
        total += size
        squares += float(size) ** 2
    calibration.repeat_chance = squares / (total * total) if total else 1.0


@kernel
def note_answer(calibration: Record, category_size: int, confidence: float, right: bool) -> None:
    """Weigh a label by the answer that its text got just before."""
    if category_size < (2 * tuning.SMALL_CATEGORY if calibration.in_a_run else tuning.ESTABLISHED):
        return
    usual = calibration.mean_confidence
    expected = min(confidence, tuning.MOST_EXPECTED, max(usual, tuning.EVEN_ODDS))
    calibration.only_mistakes = _add(calibration.only_mistakes, right, expected)
    is_sure = confidence > min(usual, tuning.MOST_EXPECTED)
    if is_sure or not calibration.in_a_run:  # A hard category is doubtful throughout.
        calibration.only_doubts = _add(calibration.only_doubts, is_sure, tuning.SURE_SHARE)
    most = max(calibration.only_mistakes, calibration.only_doubts)
    calibration.picked = most > tuning.PICKED_EVIDENCE


@inlined
def _add(evidence: float, is_spared: bool, expected: float) -> float:
    """Add a label. Someone who picks mostly spares a kind of answer, `expected` of all."""
    labelled = expected * tuning.SPARED_SHARE + 1 - expected
    ratio = (tuning.SPARED_SHARE if is_spared else 1.0) / labelled
    return min(max(evidence + math.log(ratio), 0.0), 2 * tuning.PICKED_EVIDENCE)
