"""Decides where reading starts: at the earlier of the group's offset and the state's marks."""

import logging
from collections.abc import Callable, Iterable

from kafka import KafkaConsumer, TopicPartition

from knnstream.pipeline.marks import ROWS_SUFFIX
from knnstream.state.journal import Mark, Marks
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.kafka.consuming.commits import committed_topic_id
from knnstream_daemon.kafka.consuming.progress import PartitionProgress, mark_key
from knnstream_daemon.kafka.monitor import ClusterView

log = logging.getLogger("knnstream")


class StartOffsets:
    def __init__(self, config: KafkaConfig, replica: Replica) -> None:
        self._replica = replica
        self._timeout_ms = int(config.timeout_seconds * 1000)
        self._skips_backlog = config.consumer_options.get("auto_offset_reset") == "latest"
        self._progress: dict[str, PartitionProgress] = {}  # of every partition that was ever read
        self._marks_before_view: Marks = {}

    def note_marks(self) -> None:
        """Call it before asking for the view that `seek` will get."""
        self._replica.catch_up()
        self._marks_before_view = dict(self._replica.marks)

    def seek(
        self, consumer: KafkaConsumer, partitions: Iterable[TopicPartition], view: ClusterView
    ) -> dict[TopicPartition, PartitionProgress]:
        """Move the consumer to the first record of each partition that still needs work."""
        started = {p: self._from_group_offset(consumer, p, view) for p in sorted(partitions)}
        marks = self._replica.resume({progress.key: progress.read for progress in started.values()})
        for partition, progress in started.items():
            if progress.key in marks:
                _warn(
                    "the state has not seen all that the group has read: going back "
                    "(to skip messages on purpose, run `knnstream state skip`)",
                    partition,
                    marks[progress.key],
                )
                progress.move_to(marks[progress.key])
            if progress.read < (first := view.first_offsets[partition]):
                _warn("records expired before they were read", partition, progress.read)
                self._replica.skip_to({progress.key: first})
                progress.move_to(first)
            progress.backlog_end = view.end_offsets[partition]
            progress.redo_until = min(progress.redo_until, progress.backlog_end)
            consumer.seek(partition, progress.read)
        return started

    def _from_group_offset(
        self, consumer: KafkaConsumer, partition: TopicPartition, view: ClusterView
    ) -> PartitionProgress:
        name, end = partition.topic, view.end_offsets[partition]
        commit = consumer.committed(partition, metadata=True, timeout_ms=self._timeout_ms)
        # The name stands for "no id", from a broker before 2.8, and so contradicts no id.
        id_then, id_now = committed_topic_id(commit) or name, view.topic_ids[name]
        topic_id = id_then if id_now == name else id_now
        committed = commit.offset if commit and id_then in (name, topic_id) else None

        key = mark_key(topic_id, partition.partition)
        if committed is not None and topic_id != name:
            self._inherit_mark(mark_key(name, partition.partition), key, end)
        progress = self._progress.setdefault(key, PartitionProgress(topic_id, key))
        progress.restart(committed, end if self._skips_backlog else view.first_offsets[partition])
        if progress.read > end:
            _warn("the group's offset is past the end: going on from there", partition, end)
            progress.move_to(end)
        # Only an end that was asked for after the mark was read shows that records are gone.
        if (mark := self._marks_before_view.get(key)) and mark.taught > end:
            _warn("the partition is shorter than the state remembers", partition, end)
            lowered = {key: Mark(progress.read, progress.read)}
            if key + ROWS_SUFFIX in self._marks_before_view:
                lowered[key + ROWS_SUFFIX] = Mark(0, 0)
            self._move_marks(lambda marks: lowered if marks.get(key) == mark else {})
        return progress

    def _inherit_mark(self, old_key: str, new_key: str, end: int) -> None:
        """A topic that has gained an id keeps the mark that it had under its name."""

        def inherited(marks: Marks) -> Marks:
            inherits = new_key not in marks and old_key in marks and marks[old_key].taught <= end
            return {new_key: marks[old_key]} if inherits else {}

        if inherited(self._replica.marks):
            self._move_marks(inherited)

    def _move_marks(self, moves: Callable[[Marks], Marks]) -> None:
        with self._replica.appending(lambda marks: ([], moves(marks))):
            pass


def _warn(message: str, partition: TopicPartition, offset: int) -> None:
    log.warning(message, extra={**partition._asdict(), "offset": offset})
