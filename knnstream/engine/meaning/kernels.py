"""What Python calls: judge texts by words and meaning together, learn, forget and audit.

`joint` is the word model's state with the calibration of the joint scores in place of its own.
"""

import math

from knnstream.engine import tuning
from knnstream.engine.compiling import Array, entry_point, inlined, kernel
from knnstream.engine.features import Texts, text_at
from knnstream.engine.index.layout import NO_SLOT, next_slot
from knnstream.engine.index.ranking import highest
from knnstream.engine.kernels import auditing
from knnstream.engine.kernels.evidence import Evidence, Scratch, State, examine, examine_left_out
from knnstream.engine.kernels.judging import Verdicts, write_verdict
from knnstream.engine.meaning.head import MOST_LABELS, Head, count, factor_of, score, step
from knnstream.engine.scores import drift
from knnstream.engine.scores.categories import NO_CATEGORY, labels_of


@entry_point
def judge(
    joint: State, scratch: Scratch, head: Head, texts: Texts, rows: Array, mode: int, out: Verdicts
) -> None:
    blank = head.examples[-1]
    for row in range(len(rows)):
        found = examine(joint, scratch, text_at(texts, row), NO_CATEGORY)
        score(head, rows[row], joint.index.totals[0].category_slots, blank)
        write_verdict(joint, scratch, _join(joint, scratch, head, found), mode, out, row)


@entry_point
def learn(joint: State, head: Head, slot: int) -> None:
    """Learn the vector that has been put in the slot, with the labels that the words have there."""
    example = head.examples[slot]
    example.factor = factor_of(head.vectors[slot])
    if example.factor:
        labels = labels_of(joint.index, joint.index.examples[slot])[:MOST_LABELS]
        example.labels = example.size = len(labels)
        for place in range(len(labels)):
            example.categories[place] = labels[place].key
        count(head, slot, 1)
        step(head, joint.categories.drift[: joint.index.totals[0].category_slots], slot)


@entry_point
def forget(head: Head, slot: int) -> None:
    count(head, slot, -1)


@entry_point
def follow(joint: State, scratch: Scratch, head: Head, visits: int, changed: float) -> None:
    """After a change, make as many visits as the word model did, and one more for each audit."""
    totals, index = head.totals[0], joint.index
    auditing.note_change(joint, changed)
    for _ in range(visits + tuning.AUDITS_EACH if index.totals[0].examples else 0):
        totals.cursor, slot = next_slot(index, totals.cursor)
        if head.examples[slot].factor:
            step(head, joint.categories.drift[: index.totals[0].category_slots], slot)
        if joint.calibration[0].draws_due >= 1:
            slot = auditing.draw(joint)
            if slot != NO_SLOT and head.examples[slot].factor:
                _audit(joint, scratch, head, slot)
    # Where meaning counts for most, it gains so many answers that some can go to declining more.
    joint.calibration[0].novel_factor = 1 + max(totals.trust, 0.0) / tuning.MOST_TRUST
    auditing.fit_if_due(joint, scratch)


@kernel
def _join(joint: State, scratch: Scratch, head: Head, found: Evidence) -> Evidence:
    """Mix the head's scores into those of the words."""
    scores, share = scratch.scores[: joint.index.totals[0].category_slots], _share(head)
    for number in range(len(scores)):
        mixed = (1 - share) * scores[number] + share * head.scores[number]
        scores[number] = tuning.JOINT_SCALE * mixed
    drift.hand_over(joint.index, joint.categories.drift, scores)
    ranked = highest(scores, 0.0, scratch.best)
    top = 0.0
    if ranked:
        # While a category knows few of its words, a paraphrase is familiar by its meaning alone.
        best = scratch.best[0]
        fewness = 1 / (1 + joint.categories.sizes[best.key] / (2 * tuning.SMALL_CATEGORY))
        alone = tuning.JOINT_SCALE * min(2 * share, 1.0) * head.scores[best.key]
        top = max(best.value, fewness * alone)
    return Evidence(*found[:4], ranked, found.copy, found.pinned, top, *found[-2:])


@kernel
def _audit(joint: State, scratch: Scratch, head: Head, slot: int) -> None:
    found = examine_left_out(joint, scratch, slot, True)
    if found.pinned:  # Such a text would not be encoded.
        return
    example, categories = head.examples[slot], joint.index.totals[0].category_slots
    score(head, head.vectors[slot], categories, example)
    own, totals = joint.index.examples[slot], head.totals[0]
    slope = auditing.trust_slope(joint, own, scratch.scores, head.scores, _share(head))
    trust = totals.trust + tuning.TRUST_RATE * slope
    totals.trust = min(max(trust, tuning.LEAST_TRUST), tuning.MOST_TRUST)
    found = _join(joint, scratch, head, found)
    auditing.record(joint, scratch, own, found, False)


@inlined
def _share(head: Head) -> float:
    return 1 / (1 + math.exp(-head.totals[0].trust))
