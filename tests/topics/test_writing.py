"""What `send` writes, as confluent-kafka's own deserialisers and our parser read it."""

import json
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import SerializationContext

from knnstream.errors import InputError
from knnstream.messages.parser import Parser
from knnstream_daemon.kafka.sending import RecordEncoder
from tests.topics.records import Reader, configured, row
from tests.topics.serialisers import CHANGE, TICKET, as_protobuf, avro_record, from_avro

CONTEXT = SerializationContext("tickets", "value")
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
PATHS = ["posts[-1].body", "turns[role=user].text", "turns[from.role=user][-1].text"]
LESSON = row("7", "退款", "售后")


def encode(message, others=None, topic="tickets", **messages):
    encoder = RecordEncoder(configured(**messages), topic)
    return encoder.encode(Parser().parse_fields(message), others or {})[1:]


def with_avro(registry, schema):
    registry.register("tickets-value", {"schema": json.dumps(schema)})
    return {"format": "avro", "registry": {"url": registry.url}}


def test_avro_is_written_by_the_subjects_last_schema(registry):
    with_avro(registry, TICKET)
    at = {"type": "long", "logicalType": "timestamp-millis"}
    later = avro_record(
        "T", id="long", text="string", label="string", sum="double", at=at, no="int"
    )
    others = {"sum": "1.5", "at": datetime(2026, 3, 1, 8, tzinfo=UTC), "unknown": "x"}
    key, value = encode(LESSON, others, **with_avro(registry, later))
    read = from_avro(registry, value)
    assert (key, read.pop("at").hour, read) == (b"7", 8, row(7, "退款", "售后", sum=1.5, no=0))


def test_avro_is_written_by_a_union_and_in_spite_of_a_null_default(registry):
    ticket = avro_record("Ticket", id="long", text="string", note="string")
    ticket["fields"][2]["default"] = None
    registry.register("ticket", {"schema": json.dumps(ticket)})
    references = [{"name": "Ticket", "subject": "ticket", "version": 1}]
    registry.register("tickets-value", {"schema": '["null", "Ticket"]', "references": references})
    settings = {"format": "avro", "registry": {"url": registry.url}}
    _, value = encode(row("7", "退款"), **settings)
    assert Reader(**settings).one(value).record == {"id": 7, "text": "退款", "note": ""}


def test_protobuf_is_written_with_the_indexes_of_its_message(registry, protos):
    as_protobuf(registry, protos.Ticket())
    settings = {"format": "protobuf", "registry": {"url": registry.url}}
    _, value = encode(LESSON, {"customer": {"tier": 3}}, **settings)
    expected = protos.Ticket(id=7, text="退款", label="售后", customer={"tier": "3"})
    assert ProtobufDeserializer(protos.Ticket, BY_TOPIC)(value, CONTEXT) == expected
    _, value = encode(row("7", "退款"), message_type="Post", **settings)
    assert value == as_protobuf(registry, protos.Post(id="7", text="退款"))


@pytest.mark.parametrize(
    "fields", [LESSON, {"id": "7", "label": "售后"}, {"id": "7", "forget": True}]
)
@pytest.mark.parametrize("kind", [*PATHS, "canal", "flattened", "debezium", "debezium in avro"])
def test_a_message_is_read_back_as_it_was_sent(registry, kind, fields):
    if kind in PATHS:
        settings = {"fields": {"text": [kind, "note"], "label": "tags[*].name"}}
    else:
        settings = {"envelope": kind.split()[0], "fields": {"text": ["text", "note"]}}
        settings |= {} if kind == "flattened" else {"table": "shop.tickets"}
    if kind == "debezium in avro":
        settings |= with_avro(registry, CHANGE)
    key, value = encode(fields, **settings)
    sent, read = Parser().parse_fields(fields), Reader(**settings).one(value, key)
    assert (read.document, type(read.teaching)) == (sent.document, type(sent.teaching))
    assert getattr(read.teaching, "labels", None) == getattr(sent.teaching, "labels", None)


def test_what_a_format_cannot_hold_is_refused_rather_than_dropped(registry):
    with pytest.raises(InputError, match="subject tickets-value: the registry at"):
        encode(LESSON, format="avro", registry={"url": registry.url})
    settings = with_avro(registry, avro_record("T", id="long", text="string"))
    with pytest.raises(InputError, match="would not keep its labels"):
        encode(LESSON, **settings)
    with pytest.raises(InputError, match="id: 't-7' is not of type long"):
        encode(row("t-7", "退款"), **settings)
    with pytest.raises(InputError, match="pass --no-labels"):
        encode(LESSON, format="text")
    without_ids = with_avro(registry, avro_record("T", text="string"))
    assert encode(row("7", "退款"), **without_ids)[1].endswith("退款".encode())
    assert encode(row("7", "退款"), format="text") == (b"7", "退款".encode())
    assert json.loads(encode(LESSON, topic="labels", feedback="labels", format="text")[1]) == LESSON
