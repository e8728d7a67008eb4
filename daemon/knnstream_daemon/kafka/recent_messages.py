"""Reads the latest messages of a topic: for people to label, and for `send` to follow."""

import logging
from collections.abc import Callable, Iterator

from knnstream.events import Document
from knnstream.messages.message import Message
from knnstream_daemon.config.schema import Config
from knnstream_daemon.kafka.consuming.parsing import RecordParser
from knnstream_daemon.kafka.consuming.progress import mark_key
from knnstream_daemon.kafka.topic_scan import Latest, TopicScan

log = logging.getLogger("knnstream")

FOLLOWED_RECORDS = 100_000


def read_recent(
    config: Config, separator: str, count: int, on_offline: Callable[[str], None] = log.warning
) -> list[Document]:
    """The input's texts in about `count` records, oldest first, with the daemon's ids for them.

    The texts that a record in this stretch labels or forgets are left out.
    """
    documents: dict[str, list[Document]] = {}  # Two producers may number their messages alike.
    for _, message in _latest(config, config.kafka.topics.input, separator, count, on_offline):
        row = message.table_row
        if row and (message.teaching or row.earlier_name):
            documents.pop(row.earlier_name or row.name, None)
        elif message.teaching:
            documents.pop(message.teaching.id, None)
        elif message.document and row:  # A row has one text.
            documents[row.name] = [message.document]
        elif message.document:
            documents.setdefault(message.document.id, []).append(message.document)
    return [document for same_id in documents.values() for document in same_id]


def recent_partitions(
    config: Config, topic: str, on_offline: Callable[[str], None]
) -> dict[str, int]:
    """Each recent id's partition. Clients hash keys differently, and a key need not be the id."""
    latest = _latest(config, topic, config.model_settings().separator, FOLLOWED_RECORDS, on_offline)
    return {it.id: number for number, m in latest if (it := m.document or m.teaching)}


def _latest(
    config: Config, topic: str, separator: str, count: int, on_offline: Callable[[str], None]
) -> Iterator[tuple[int, Message]]:
    """Each message after its partition. Bad records are the daemon's to report."""
    parser = RecordParser(config, lambda: separator)
    with TopicScan(config.kafka, [topic], (Latest(count), None), on_offline) as scan:
        for record in scan:
            key = mark_key(scan.topic_ids[topic], record.partition)
            for _, message in parser.parse([record], key):
                if isinstance(message, Message):
                    yield record.partition, message
