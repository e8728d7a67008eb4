"""Reads a record of a change stream, which may give no message or thousands."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from knnstream.messages.changes import canal, debezium
from knnstream.messages.changes.change import Change
from knnstream.messages.changes.rows import RowParser
from knnstream.messages.codecs.decoder import Decoder
from knnstream.messages.codecs.lookalikes import envelope_of
from knnstream.messages.message import BadMessage
from knnstream.messages.parser import Parser, TeachingMode, checked_value
from knnstream_daemon.config.schema import MessagesConfig
from knnstream_daemon.kafka.consuming.message_records import MessageReader, Parsed
from knnstream_daemon.kafka.consuming.table_choice import TableChoice
from knnstream_daemon.kafka.row_records import RowRecord, row_of, row_record

_encode = msgspec.json.Encoder().encode


class ChangeReader(MessageReader):
    """A bad row is refused by itself. The limit on a message's size is for each row."""

    def __init__(
        self,
        config: MessagesConfig,
        decoder: Decoder,
        teaching: TeachingMode,
        separator: str,
        tables: TableChoice,
    ) -> None:
        super().__init__(config, decoder, teaching, separator)
        teaches = teaching != "off"
        parser = Parser(config.fields, separator, "on" if teaches else "off", config.copy)
        self._rows = RowParser(parser, config.fields, config.id_from_key, teaches)
        self._tables = tables

    def read(self, record: Any, partition_key: str) -> Sequence[Parsed]:
        if not record.value and self._config.envelope == "canal":
            checked_value(record.value)
        value = self._value(record) if record.value else None
        if self._is_feedback and value and not envelope_of(value):
            return super().read(record, partition_key)
        if value is not None and self._config.envelope == "canal":
            return self._read_canal(record, value, partition_key)
        change = debezium.read_change(value, self._tables.is_read)
        # A tombstone names no table. The delete that came before it does.
        if change is None or (change.kind == "tombstone" and not self._tables.is_alone()):
            return ()
        return self._read_row(record, change, partition_key)

    def _read_canal(self, record: Any, value: dict[str, Any], partition_key: str) -> list[Parsed]:
        parsed: list[Parsed] = []
        rows = canal.split_rows(value, self._tables.is_read)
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
            for message in self._rows.parse(change, partial(self._key, record), place):
                message.partition, message.offset, message.row = partition_key, record.offset, row
                if isinstance(record, RowRecord) and message.document and record.key is None:
                    # Canal sets no key, and a row's results must stay in their order.
                    record = record._replace(key=message.document.id.encode())
                parsed.append((record, message))
        except BadMessage as problem:
            parsed.append((record, problem))
        return parsed
