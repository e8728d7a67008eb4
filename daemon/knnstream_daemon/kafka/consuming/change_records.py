"""Reads a record of a change stream, which may give no message or thousands."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Any

import msgspec

from knnstream.messages.changes import canal, debezium
from knnstream.messages.changes.change import UNAVAILABLE, Change
from knnstream.messages.changes.rows import RowParser
from knnstream.messages.codecs.decoder import Decoder
from knnstream.messages.codecs.lookalikes import envelope_of
from knnstream.messages.message import BadMessage
from knnstream.messages.parser import Parser, TeachingMode, no_value
from knnstream_daemon.config.schema import MessagesConfig
from knnstream_daemon.kafka.consuming.message_records import MessageReader, Parsed
from knnstream_daemon.kafka.row_records import RowRecord, row_of, row_record

_encode = msgspec.json.Encoder().encode
_SEPARATOR = re.compile(r"[\W_]", re.ASCII)
_PLACEHOLDER = UNAVAILABLE.encode()


class ChangeReader(MessageReader):
    """Reads one topic. A bad row is refused by itself, and the limit on size is for each row."""

    def __init__(
        self, config: MessagesConfig, decoder: Decoder, teaching: TeachingMode, separator: str
    ) -> None:
        super().__init__(config, decoder, teaching, separator)
        teaches = teaching != "off"
        parser = Parser(config.fields, separator, "on" if teaches else "off", config.copy)
        self._rows = RowParser(parser, config.fields, config.id_from_key, teaches)
        self._envelope = config.stream
        self._tables_read: set[bool] = set()  # True for the chosen table, and False for others

    def read(self, record: Any, partition_key: str) -> Sequence[Parsed]:
        if not (self._envelope or self._is_flattened(record)):
            return super().read(record, partition_key)
        envelope, is_read = self._envelope, partial(self._is_read, record.topic)
        value = self._value(record, record.value) if record.value else None
        if self._is_feedback and value and not envelope_of(value):
            return super().read(record, partition_key)
        if envelope == "canal":
            if value is None:
                raise no_value()
            return self._read_canal(record, canal.split_rows(value, is_read), partition_key)
        try:
            key = self._key(record)
        except BadMessage as problem:  # A row that has its id does without it.
            key = problem
        if envelope == "debezium":
            change = debezium.read_change(value, key, is_read)
        else:
            change = debezium.read_flattened(value, key, is_wrapped=bool(envelope))
        if change is None:
            return ()
        headers = dict(record.headers)
        if new_key := headers.get(debezium.NEW_KEY_HEADER):
            change.new_key = self._decoder.key(new_key, record.topic)
        change.is_rekeyed = debezium.OLD_KEY_HEADER in headers
        change.omits_nulls = self._config.format == "protobuf" or "_id" in change.row  # MongoDB
        parsed = self._read_row(record, change, partition_key)
        if change.is_tombstone and envelope == "debezium":
            # The delete before it has said more. It counts in case compaction has removed that.
            return [each for each in parsed if self._is_sure_tombstone(*each)]
        return parsed

    def _is_flattened(self, record: Any) -> bool:
        """Whether Debezium has left its marks on a record that the config calls a message."""
        headers = record.headers if self._config.id_from_key else ()
        if headers and any(name.startswith("__debezium.") for name, _ in headers):
            return isinstance(self._key(record), dict)  # An outbox's messages have plain keys.
        if _PLACEHOLDER not in (record.value or b""):
            return False
        return self._rows.lacks_text(self._value(record, record.value) or {})

    def _is_read(self, topic: str, table: str) -> bool:
        """Two tables may have the same ids, so the config or the topic's name has to choose one."""
        if not table:  # as from `send`
            return True
        if wanted := self._config.table:
            is_chosen = _ends_with(table, wanted)
        else:  # Debezium names a table's own topic prefix.schema.table, and Canal schema_table.
            is_chosen = _ends_with(topic, _SEPARATOR.sub("?", ".".join(table.split(".")[-2:])))
        self._tables_read.add(is_chosen)
        if is_chosen or wanted:
            return is_chosen
        raise BadMessage(
            "other_table",
            f"the topic is not named after the table {table}, so it may hold others "
            "with the same ids: name the one to read in messages.table",
        )

    def _is_sure_tombstone(self, record: Any, message: Any) -> bool:
        """It names no table, and its key need not have the id."""
        is_named = _ends_with(record.topic, self._config.table or "*")
        is_own_topic = all(self._tables_read) if self._tables_read else is_named
        if isinstance(message, BadMessage):
            return is_own_topic and message.reason != "missing_id"
        return is_own_topic and bool(message.teaching and message.teaching.id)

    def _read_canal(self, record: Any, rows: list[Any], partition_key: str) -> list[Parsed]:
        parsed: list[Parsed] = []
        # A dead letter's one row keeps the number that it had.
        for number, alone in enumerate(rows, row_of(record) or 0):
            row = row_record(record, record.value if len(rows) == 1 else _encode(alone), number)
            try:
                parsed += self._read_row(row, canal.read_change(alone), partition_key)
            except BadMessage as problem:
                parsed.append((row, problem))
        return parsed

    def _read_row(self, record: Any, change: Change, partition_key: str) -> list[Parsed]:
        row = row_of(record)
        place = f"{partition_key}:{record.offset}" + ("" if row is None else f":{row}")
        parsed: list[Parsed] = []
        try:
            for message in self._rows.parse(change, place):
                message.partition, message.offset, message.row = partition_key, record.offset, row
                if isinstance(record, RowRecord) and message.document and record.key is None:
                    # Canal sets no key, and a row's results must stay in their order.
                    record = record._replace(key=message.document.id.encode())
                parsed.append((record, message))
        except BadMessage as problem:
            parsed.append((record, problem))
        return parsed


@lru_cache(maxsize=1024)
def _ends_with(name: str, pattern: str) -> bool:
    """Whether the pattern matches the last of a name's dotted parts, or several of them."""
    return fnmatchcase(f".{name.lower()}", f"*.{pattern.lower()}")
