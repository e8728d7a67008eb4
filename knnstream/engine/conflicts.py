"""Find the example whose label decides a text that was taught more than once."""

from knnstream.engine.index.layout import NO_SLOT
from knnstream.engine.scorer import Scorer
from knnstream.events import Document, Learn


def latest_copy(scorer: Scorer, example: Learn) -> str:
    """The id of the latest example with the very same words. Empty if there are no words."""
    text = scorer.slots.shortened.get(example.id, example.text)
    verdicts = scorer.judge([Document(example.id, text, example.title)], multi_label=False)
    slot = int(verdicts.summaries[0]["copy"])
    return "" if slot == NO_SLOT else scorer.slots.ids[slot]
