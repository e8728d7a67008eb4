"""Tell how labels come: fairly drawn or `picked` by their answers, mixed or `grouped` by category.

Only fairly drawn examples can say how often the model is right. People often label only the
mistakes, or only the doubtful answers. For each habit the log-likelihood ratio against fair
labelling is summed up, within bounds so that it can turn quickly. An example is judged by the
labels before it: its own outcome must not select it.
"""

import math

from knnstream.engine import tuning
from knnstream.engine.compiling import Record, inlined, kernel

_THRESHOLD = 8.0  # Labels count as picked above this much evidence. It stops at twice that.
_RIGHT_ONES_LABELLED = 0.1  # By someone who corrects mistakes.
_MOST_EXPECTED = 0.8
# The share of labels whose answer was surer than usual: if fair, and if doubts are labelled.
_SURE_IF_FAIR, _SURE_IF_DOUBTS = 0.35, 0.02
# Under any habit a category starts with mistakes, and for longer if its examples come in a run.
_SLACK = 0.05  # Where all answers are about equally sure, none is doubtful.
_RUN_MEMORY = 10  # Labels.


@inlined
def note_category(calibration: Record, category: int) -> None:
    calibration.in_a_run = category == calibration.last_category
    calibration.last_category = category
    calibration.run_share += (calibration.in_a_run - calibration.run_share) / _RUN_MEMORY
    calibration.grouped = calibration.run_share > (1 + calibration.repeat_chance) / 2


@kernel
def note_answer(calibration: Record, category_size: int, confidence: float, right: bool) -> None:
    """Weigh a label by the answer that its text got just before."""
    if category_size < (
        tuning.ESTABLISHED_IN_A_RUN if calibration.in_a_run else tuning.ESTABLISHED
    ):
        return
    # Noisy labels, or a model that is too sure, must not pass for a habit: it would stay too sure.
    expected = min(confidence, _MOST_EXPECTED, max(calibration.mean_confidence, 0.5))
    labelled = expected * _RIGHT_ONES_LABELLED + 1 - expected
    ratio = (_RIGHT_ONES_LABELLED if right else 1.0) / labelled
    calibration.only_mistakes = _add(calibration.only_mistakes, ratio)
    if confidence > calibration.mean_confidence - _SLACK:
        calibration.only_doubts = _add(calibration.only_doubts, _SURE_IF_DOUBTS / _SURE_IF_FAIR)
    elif not calibration.in_a_run:  # A hard category is doubtful throughout.
        ratio = (1 - _SURE_IF_DOUBTS) / (1 - _SURE_IF_FAIR)
        calibration.only_doubts = _add(calibration.only_doubts, ratio)
    calibration.picked = (
        max(calibration.only_mistakes, calibration.only_doubts * tuning.DOUBT_TEST) > _THRESHOLD
    )


@inlined
def _add(evidence: float, ratio: float) -> float:
    return min(max(evidence + math.log(ratio), 0.0), 2 * _THRESHOLD)
