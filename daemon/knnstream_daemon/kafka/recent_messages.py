"""Reads the latest unlabelled messages of the input topic, for people to label."""

import logging
from collections.abc import Callable

from knnstream.events import Document
from knnstream.messages.message import Message
from knnstream_daemon.config.schema import Config
from knnstream_daemon.kafka.consuming.parsing import RecordParser
from knnstream_daemon.kafka.consuming.progress import mark_key
from knnstream_daemon.kafka.topic_scan import Latest, TopicScan
from knnstream_daemon.stores import open_store
from knnstream_daemon.stores.records import ScratchRecords

log = logging.getLogger("knnstream")


def read_recent(
    config: Config, separator: str, count: int, on_offline: Callable[[str], None] = log.warning
) -> list[Document]:
    """The texts of about `count` records, oldest first, with the ids that the daemon gives them.

    It joins no group. Bad records are passed over, since the daemon has reported them, and so
    are the texts that a record in this stretch labels or forgets.
    """
    topic = config.kafka.topics.input
    documents: dict[str, list[Document]] = {}  # Two producers may number their messages alike.
    with (
        open_store(config.state) as store,
        TopicScan(config.kafka, [topic], (Latest(count), None), on_offline) as scan,
    ):
        stored = store.records if config.messages.envelope and store.exists() else None
        parser = RecordParser(config, lambda: separator, ScratchRecords(stored))
        for record in scan:
            key = mark_key(scan.topic_ids[topic], record.partition)
            for _, message in parser.parse([record], key):
                if not isinstance(message, Message):
                    continue
                if message.teaching:
                    documents.pop(message.teaching.id, None)
                elif message.document and config.messages.envelope:  # A row has one text.
                    documents[message.document.id] = [message.document]
                elif message.document:
                    documents.setdefault(message.document.id, []).append(message.document)
    return [document for same_id in documents.values() for document in same_id]
