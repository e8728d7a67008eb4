"""Find the examples that a later label of the same text overrules."""

from collections.abc import Iterator, Mapping

import numpy as np

from knnstream.engine.scorer import Scorer
from knnstream.engine.scores.pinning import VARIANT_SIMILARITY
from knnstream.events import Document, Learn


def overruled(scorer: Scorer, examples: Mapping[str, Learn]) -> Iterator[tuple[str, str]]:
    """Pairs of ids: an older example, and a later one that decides its words or close ones."""
    slots, records = scorer.slots, scorer.arrays.state.index.examples
    for slot in np.argsort(-records["taught_at"][: len(slots.ids)]).tolist():
        if not (id := slots.ids[slot]):
            continue
        older = [slot]
        if records[slot]["corrects"]:
            example = examples[id]
            for other, similarity in scorer.neighbors(Document(id, example.text, example.title)):
                place = slots.slot_of[other]
                is_older = records[place]["taught_at"] < records[slot]["taught_at"]
                if is_older and similarity >= VARIANT_SIMILARITY:
                    older.append(place)
                    yield other, id
        for place in older:
            for copy in slots.older_copies.get(int(records[place]["signature"]), ()):
                yield copy, id
