"""Notes where a batch's messages are, and gives its labels by id their texts."""

from collections.abc import Sequence
from typing import NamedTuple

from knnstream.pipeline import Gap
from knnstream.state.replica import Replica
from knnstream_daemon.corrections.lookup import TextLookup
from knnstream_daemon.corrections.topics import ConsumedTopics, NotYet, needs_lookup
from knnstream_daemon.kafka.consuming.parsing import Parsed
from knnstream_daemon.kafka.consuming.progress import PartitionBatch
from knnstream_daemon.stores.recent.id_log import Seen, Sighting
from knnstream_daemon.stores.recent.messages import RecentMessages


class Resolved(NamedTuple):
    """A batch, cut in each partition at the first label that has to wait for its text.

    `messages` are those of the records that are `ready`. A label by id among them has become a
    whole example or a dead letter, unless the model has its text.
    """

    ready: list[PartitionBatch]
    messages: list[Parsed]
    waiting: list[PartitionBatch]


class CorrectionResolver:
    def __init__(self, replica: Replica, recent: RecentMessages, topics: ConsumedTopics) -> None:
        self._replica = replica
        self._recent = recent
        self._log = recent.ids
        self._topics = topics
        self._lookup = TextLookup(replica, recent, self._topics)
        self._logged_ahead: dict[str, range] = {}  # the offsets that wait, by partition

    def resolve(self, batch: Sequence[PartitionBatch], parsed: Sequence[list[Parsed]]) -> Resolved:
        """`parsed` holds the messages of each part of the batch."""
        asking = [m for messages in parsed for _, m in messages if needs_lookup(m)]
        if asking:
            self._replica.catch_up()  # Marks first: whatever they cover is in the log by then.
        logged = self._remember(batch, parsed)
        were_waiting, self._logged_ahead = bool(self._logged_ahead), {}
        if not asking:
            return Resolved(list(batch), [m for messages in parsed for m in messages], [])

        if self._log.limit and not self._log.catch_up():
            self._lookup.drop_backfill()
            if were_waiting:
                raise Gap("the id log has lost the records that were waiting")
        ids = {event.id for m in asking if (event := m.teaching)}
        # The batch's own messages do not count against its labels.
        sightings = self._log.find(ids, self._log.limit + logged)
        resolved = Resolved([], [], [])
        for part, messages in zip(batch, parsed, strict=True):
            completed = self._complete(part, messages, sightings)
            if len(completed) < len(messages):
                offset = messages[len(completed)][0].offset  # Its whole record has to wait.
                completed = [each for each in completed if each[0].offset < offset]
                part, rest = part.split(offset)
                resolved.waiting.append(rest)
                self._logged_ahead[rest.progress.key] = range(rest.start, rest.end)
            if part.start < part.end:
                resolved.ready.append(part)
                resolved.messages.extend(completed)
        return resolved

    def disconnect(self) -> None:
        """Call it after an outage too. The next label connects again."""
        self._lookup.disconnect()

    def _remember(self, batch: Sequence[PartitionBatch], parsed: Sequence[list[Parsed]]) -> int:
        """Log the batch before its marks move: a store that keeps those has kept this too."""
        seen: list[Seen] = []
        for part, messages in zip(batch, parsed, strict=True):
            key = part.progress.key
            mark, ahead = self._replica.marks.get(key), self._logged_ahead.get(key, ())
            found = self._topics.sightings(messages)
            if ahead or (mark and mark.taught > part.start):  # some are in the log already
                first = mark.taught if mark else 0
                found = [each for each in found if each[2] >= first and each[2] not in ahead]
            seen += found
        if forgotten := [id for id, _, _, _, is_forget in seen if is_forget]:
            self._recent.drop_texts(forgotten)
        if self._log.limit:
            self._log.append(seen)
        return len(seen)

    def _complete(
        self, part: PartitionBatch, messages: list[Parsed], sightings: dict[str, list[Sighting]]
    ) -> list[Parsed]:
        """The messages before the first label that has to wait."""
        completed: list[Parsed] = []
        for record, message in messages:
            if needs_lookup(message):
                try:
                    message = self._lookup.complete(message, record, part.progress, sightings)
                except NotYet:
                    break
            completed.append((record, message))
        return completed
