"""How sure the engine is of texts, in its raw scores, which need no calibration."""

from collections.abc import Sequence
from typing import NamedTuple

from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.parts import PartChooser
from knnstream.engine.scorer import CHUNK, Scorer
from knnstream.events import Document


class Assessment(NamedTuple):
    best: str  # Empty if no category has any evidence.
    lead: float  # Of the best score over the next. About 2 for a text that was taught.
    is_taught: bool  # Whether an example has the very same words.


def assess(scorer: Scorer, chooser: PartChooser, documents: Sequence[Document]) -> list[Assessment]:
    read, labels, found = chooser.readings(documents), scorer.slots.labels, []
    for start in range(0, len(read), CHUNK):
        part = read[start : start + CHUNK]
        verdicts = scorer.judge(part, multi_label=False)
        summaries = verdicts.summaries[["ranked", "top", "lead", "copy"]][: len(part)].tolist()
        firsts = verdicts.categories[: len(part), 0].tolist()
        found += [
            Assessment(labels[first] if ranked else "", top * lead, copy != NO_SLOT)
            for (ranked, top, lead, copy), first in zip(summaries, firsts, strict=True)
        ]
    return found
