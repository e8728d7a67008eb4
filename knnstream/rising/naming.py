"""What a surge is called when it starts a topic."""

import hashlib
import math
from collections.abc import Mapping, Sequence

from knnstream.rising.topics import Surge
from knnstream.rising.window import Seen
from knnstream.text import Analyzer
from knnstream.text.phrases import phrase, whole_text

_TYPICAL = 0.4  # A phrase must stand for this share of a label's messages to name them.
_OTHERS, _OTHERS_CHARS = 150, 200  # What is read of the messages outside the surge.


def name_surge(
    surge: Surge, own: Sequence[Seen], others: Sequence[Seen], analyzer: Analyzer, clock: int
) -> None:
    """Fill in its id and name. It gets no name if all its texts have been forgotten."""
    if not (messages := [each.message for each in surge.sightings if each.message]):
        return
    around = " ".join([seen.segmented[:_OTHERS_CHARS] for seen in others[-_OTHERS:]])

    def weigh(holders: Mapping[str, int]) -> dict[str, float]:
        """By how many of its messages hold a word, and how few of the others."""
        return {w: count * math.log(1 + 20 / (1 + around.count(w))) for w, count in holders.items()}

    name, source, support = phrase([whole_text(each) for each in messages], analyzer, weigh)
    is_sure = 2 * sum(seen.in_doubt for seen in own) < len(own)
    if surge.is_label and own[-1].best and (is_sure or support < _TYPICAL):
        surge.name = own[-1].best  # It is the category itself that rises.
    else:
        surge.name, surge.named_from = name, messages[source].id
    digest = hashlib.sha256(f"{messages[-1].id}\n{surge.term}\n{clock}".encode())
    surge.id = f"rise-{digest.hexdigest()[:6]}"
