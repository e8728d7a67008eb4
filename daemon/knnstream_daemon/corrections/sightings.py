"""Picks the message that a label means, when the id log has several with its id."""

from collections.abc import Sequence

from knnstream_daemon.stores.recent.id_log import Sighting


def meant_by(label: Sighting, sightings: Sequence[Sighting]) -> Sighting | None:
    """Of an id's sightings in the log's order, the latest text before the label, or a forget of it.

    Offsets say what is earlier within a partition, and timestamps across partitions. The log's own
    order says little, since a batch may be read twice.
    """
    log = [
        s for s in dict.fromkeys(sightings) if s.source != label.source or s.offset < label.offset
    ]
    texts = [s for s in log if not s.is_forget]
    earlier = [s for s in texts if s.source == label.source or s.time <= label.time]
    if not texts:
        return log[-1] if log else None
    last_of_source = {s.source: s for s in sorted(earlier or texts, key=lambda s: s.offset)}
    text = max(last_of_source.values(), key=lambda s: s.time)

    def forgets_it(forget: Sighting) -> bool:
        if forget.source == text.source:
            return forget.offset > text.offset
        # Clocks differ, so either sign is enough.
        return forget.time >= text.time or log.index(forget) > log.index(text)

    return next((s for s in log if s.is_forget and forgets_it(s)), text)
