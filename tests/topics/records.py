"""Records for the one parser, and change events in the shapes that Debezium and Canal give them."""

import json
from typing import NamedTuple

import msgspec

from knnstream.messages.message import BadMessage
from knnstream_daemon.config.schema import Config
from knnstream_daemon.kafka.parsing import RecordParser

PARTITION = "tickets:0"


class Record(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: tuple = ()
    topic: str = "cdc.shop.tickets"
    partition: int = 0
    offset: int = 41
    timestamp: int = 1_700_000_000_000


def encoded(value):
    return value if isinstance(value, bytes | None) else json.dumps(value).encode()


def configured(feedback=None, model=None, **messages):
    return msgspec.convert(
        {"kafka": {"topics": {"feedback": feedback}}, "messages": messages, "model": model or {}},
        Config,
    )


class Reader:
    """The parser under a config whose `messages` section has these keys."""

    def __init__(self, **messages):
        self.config = configured(**messages)
        settings = self.config.model_settings()
        self.parser = RecordParser(self.config, lambda: settings)

    def all(self, value, key=None, **fields):
        record = Record(encoded(value), encoded(key), **fields)
        return [message for _, message in self.parser.parse([record], PARTITION)]

    def one(self, *record, **fields):
        (message,) = self.all(*record, **fields)
        assert not isinstance(message, BadMessage), message
        return message

    def refusal(self, *record, **fields):
        (problem,) = self.all(*record, **fields)
        return f"{problem.reason}: {problem}"


def stored(model):
    return {id: (example.text, *example.labels) for id, example in model.examples.items()}


def row(id, text, label=None, **others):
    return {"id": id, "text": text, "label": label, **others}


def debezium(op, before=None, after=None, table="tickets"):
    source = {"connector": "postgresql", "ts_ms": 1, "db": "main", "schema": "shop"}
    return {"before": before, "after": after, "source": source | {"table": table}, "op": op}


def wrapped(payload):
    """As Kafka Connect's JSON converter writes it, unless `schemas.enable` is false."""
    return {"schema": {"type": "struct", "fields": [], "optional": False}, "payload": payload}


def canal(type, data, old=None, table="tickets", **others):
    """Every value is a string, and `old` has only the columns that changed."""
    return {
        "data": data,
        "database": "shop",
        "es": 1_700_000_000_000,
        "id": 9,
        "isDdl": False,
        "mysqlType": {"id": "bigint(20)", "text": "text", "label": "varchar(64)"},
        "old": old,
        "pkNames": ["id"],
        "sql": "",
        "sqlType": {"id": -5, "text": 2005, "label": 12},
        "table": table,
        "ts": 1_700_000_000_100,
        "type": type,
        **others,
    }
