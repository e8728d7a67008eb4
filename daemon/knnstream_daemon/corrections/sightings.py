"""The names under which the id log has a message, and which of several a label means."""

from collections.abc import Sequence

from knnstream.messages.message import TableRow
from knnstream_daemon.stores.recent.id_log import Sighting


def part_name(name: str, part: int | str) -> str:
    return f"{name}\0{part}"


def row_names(row: TableRow, is_deleted: bool) -> list[str]:
    """A whole row is logged under its name. Any other is logged once for each part that it has."""
    if row.earlier_name:
        return [part_name(row.name, "earlier name")]
    if row.columns and None not in row.columns and not is_deleted:
        return [row.key] if row.key else []  # Its text is logged under its id.
    # A row that has a new key answers for its other columns too, by way of its earlier name.
    parts = [str(n) for n, column in enumerate(row.columns) if column is not None or row.is_rekeyed]
    if row.key and row.id:
        parts.append("id")
    if row.columns and is_deleted:
        parts.append("marked")
    return [part_name(row.name, part) for part in parts]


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
