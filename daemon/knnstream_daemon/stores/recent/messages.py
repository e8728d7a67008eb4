"""What a store remembers of recent messages, so that a label with only an id can teach one.

Of a message from Kafka it keeps where the record is, in the id log. Of any other it keeps the
text. Neither is part of the model: a label is journalled with its whole example.
"""

from collections.abc import Collection, Iterator

from msgspec import msgpack

from knnstream.batches import full_batches
from knnstream.events import Document
from knnstream.state.text_memory import TextChanges, places
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores.interface import Tables, TextRow
from knnstream_daemon.stores.recent.id_log import IdLog

_READ_AT_ONCE = 500


class RecentMessages:
    """The id log, and a `TextMemory` that lasts from one run to the next."""

    def __init__(self, tables: Tables, config: StateConfig) -> None:
        self.ids = IdLog(tables, config.recent_ids)
        self._tables = tables
        self._text_limit = config.recent_texts

    def __contains__(self, id: object) -> bool:
        """Whether there is a message with this id that has not been forgotten."""
        self.ids.catch_up()
        sightings = self.ids.find([str(id)], self.ids.held).get(str(id))
        return bool(self.recall([str(id)]) or (sightings and not sightings[-1].is_forget))

    def recall(self, ids: Collection[str]) -> dict[str, Document]:
        found = self._tables.read_texts("recent", list(ids))
        return {id: Document(id, *msgpack.decode(body)) for id, body in found.items()}

    def texts(self) -> Iterator[Document]:
        for ids in full_batches(self._tables.text_ids("recent"), _READ_AT_ONCE):
            yield from self.recall(ids).values()

    def update(self, changes: TextChanges) -> None:
        self.drop([id for id, document in changes.items() if document is None])
        rows = [
            TextRow(id, places(document), msgpack.encode((document.text, document.title)))
            for id, document in changes.items()
            if document is not None and self._text_limit
        ]
        self._tables.write_texts("recent", rows, self._text_limit)

    def drop(self, ids: Collection[str]) -> None:
        """Forget these ids' messages, so that a later label with only the id finds no text."""
        if ids:
            self.drop_texts(ids)
            self.ids.drop(ids)

    def drop_texts(self, ids: Collection[str]) -> None:
        self._tables.delete_texts("recent", list(ids))
