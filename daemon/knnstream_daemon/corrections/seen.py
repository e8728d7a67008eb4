"""Finds the messages that daemons have seen, for labels by id that do not come through Kafka."""

import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from knnstream.errors import TryLater
from knnstream.events import Document
from knnstream.state.journal import Marks
from knnstream_daemon.config.schema import Config
from knnstream_daemon.corrections.backfill import Backfill
from knnstream_daemon.corrections.sightings import meant_by
from knnstream_daemon.corrections.topics import ConsumedTopics, NotYet
from knnstream_daemon.kafka.clients import KafkaUnavailable
from knnstream_daemon.kafka.consuming.parsing import RecordParser
from knnstream_daemon.kafka.monitor import ClusterMonitor
from knnstream_daemon.stores import open_store
from knnstream_daemon.stores.recent.id_log import NO_PARTITION, Sighting

PATIENCE_SECONDS = 5.0


class SeenMessages:
    """Any thread may ask. It has a connection to the store and an index of the id log of its own.

    It connects to Kafka when it first has to read a record.
    """

    def __init__(self, config: Config, separator: Callable[[], str]) -> None:
        self._config = config
        self._separator = separator
        self._store = open_store(config.state)
        self._log = self._store.recent.ids
        self._lock = threading.Lock()
        self._connected: tuple[ClusterMonitor, ConsumedTopics] | None = None
        self._backfill: Backfill | None = None

    def find(
        self, ids: Collection[str], unheard_of: Collection[str], marks: Marks
    ) -> dict[str, tuple[Document, int]]:
        """The latest text of each id that has one, with the time at which it was sent.

        Ids that are `unheard_of` are also looked for in the records from before the log began.
        """
        if not self._lock.acquire(timeout=PATIENCE_SECONDS):
            raise TryLater("Kafka is slow to give the texts of earlier ids: try again")
        try:
            return self._find(ids, unheard_of, marks)
        except NotYet:
            raise TryLater("the text of that id cannot be read from Kafka yet: try again") from None
        except KafkaUnavailable:
            self._disconnect()
            raise
        finally:
            self._lock.release()

    def close(self) -> None:
        if self._lock.acquire(blocking=False):  # Otherwise it ends with the process.
            with suppress(KafkaUnavailable):
                self._disconnect()
            self._store.close()

    def _find(
        self, ids: Collection[str], unheard_of: Collection[str], marks: Marks
    ) -> dict[str, tuple[Document, int]]:
        log = self._log
        if not log.catch_up() or log.held >= log.limit:
            self._backfill = None
        sightings = log.find(ids, log.held)
        if log.held < log.limit:
            unlogged = (id for id in unheard_of if id not in sightings)
            sightings |= {id: self._filled_back(marks).find(id) for id in unlogged}
        now = Sighting(NO_PARTITION - 1, 0, time.time_ns() // 1_000_000, False)
        found = {}
        for id, seen in sightings.items():
            meant = meant_by(now, seen)
            if meant and not meant.is_forget and (text := self._topics().fetch_text(id, meant)):
                found[id] = text[0], meant.time
        return found

    def _filled_back(self, marks: Marks) -> Backfill:
        self._backfill = self._backfill or Backfill(self._log, marks, self._topics())
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._backfill.step():
            if time.monotonic() > deadline:
                raise NotYet
        return self._backfill

    def _topics(self) -> ConsumedTopics:
        if self._connected is None:
            parse = RecordParser(self._config, self._separator).parse
            monitor = ClusterMonitor(self._config.kafka)
            self._connected = monitor, ConsumedTopics(self._config.kafka, monitor, parse)
        return self._connected[1]

    def _disconnect(self) -> None:
        connected, self._connected, self._backfill = self._connected, None, None
        if connected:
            connected[0].close()
            connected[1].reader.close()
