"""Protobuf as confluent-kafka writes it."""

import random

import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer

from knnstream.errors import SettingsError
from knnstream.events import Document
from knnstream.messages.message import BadMessage, Message
from tests.topics.records import Reader, row
from tests.topics.serialisers import TICKET, as_avro, as_protobuf


def reading(registry, **settings):
    return Reader(format="protobuf", registry={"url": registry.url}, **settings)


def test_references_and_every_kind_of_field(registry, protos):
    ticket = protos.Ticket(
        id=2**62 + 1,
        text="退款",
        customer={"tier": "gold"},
        at={"seconds": 60},
        queue="BILLING",
        counts={"posts": 2},
        note={"value": ""},
        extra={"type_url": "example.com/Unknown", "value": b"\1"},
    )
    message = reading(registry, fields={"label": "queue"}).one(as_protobuf(registry, ticket))
    assert message.document == Document(str(2**62 + 1), "退款")
    assert message.teaching.labels == ("BILLING",)
    assert message.record == {
        "id": 2**62 + 1,
        "text": "退款",
        "customer": {"tier": "gold"},
        "at": "1970-01-01T00:01:00Z",
        "queue": "BILLING",
        "counts": {"posts": 2},
        "note": "",
        "extra": {"type_url": "example.com/Unknown", "value": b"\1"},
    }


def test_an_id_may_be_zero_but_an_unset_label_is_none(registry, protos):
    value = as_protobuf(registry, protos.Ticket(id=0, text="退款"))
    message = reading(registry, fields={"label": "queue"}).one(value)
    assert (message.document.id, message.teaching) == ("0", None)


def test_the_indexes_say_which_message_of_the_file_it_is(registry, protos):
    reader, post = reading(registry, fields={"text": ["text", "posts.text"]}), {"text": "帖子"}
    thread, nested = protos.Thread(posts=[post, post]), protos.Post(**post)
    assert reader.one(as_protobuf(registry, thread)).document.text == "帖子\n帖子"
    framed = as_protobuf(registry, nested)
    assert reader.one(framed).document.text == "帖子"
    not_counting_the_map = framed[:5] + b"\4\2\0" + nested.SerializeToString()
    assert reader.one(not_counting_the_map).document.text == "帖子"
    assert "names no message" in reader.refusal(framed[:5] + b"\2\x10")

    headers, in_header = [], {"schema.id.serializer": header_schema_id_serializer}
    value = as_protobuf(registry, nested, headers=headers, **in_header)
    assert reader.one(value, headers=headers).document.text == "帖子"


def test_a_registry_may_send_the_text_of_a_schema(registry):
    text = """syntax = "proto3"; import "confluent/meta.proto";
        import "confluent/type/decimal.proto"; import "google/type/date.proto";
        message Row {
          confluent.type.Decimal id = 1 [(confluent.field_meta) = {doc: "the key"}];
          string text = 2; google.type.Date day = 3;
        }"""
    registry.register("rows-value", {"schemaType": "PROTOBUF", "schema": text})
    value = b"\0\0\0\0\1\0" + b"\x0a\x03\x0a\x01\x07" + b"\x12\x02hi"
    assert reading(registry).one(value).document == Document("7", "hi")


def test_a_schema_file_with_its_imports(registry, protos, tmp_path):
    path, post = str(protos.folder / "shop/ticket.proto"), protos.Post(id="p", text="帖子")
    reader = Reader(format="protobuf", schema_file=path, message_type="Thread.Post")
    assert reader.one(post.SerializeToString()).document == Document("p", "帖子")
    assert reader.one(as_protobuf(registry, protos.Ticket(id=1, text="单"))).document.text == "单"
    assert "set messages.format to json" in reader.refusal(row("p", "帖子"))

    broken = tmp_path / "broken.proto"
    for text, error in [
        ('syntax = "proto3";\nmessage A { strin b = 1; }', 'line 2:13: "strin" is not defined'),
        ('{"type": "record"}', "line 1:1: Expected top-level statement"),
        ('import "other.proto";', "imports other.proto, which was not found"),
        ('syntax = "proto3"; message A {}', "no message Post, only A"),
    ]:
        broken.write_text(text)
        with pytest.raises(SettingsError, match=error):
            Reader(format="protobuf", schema_file=str(broken), message_type="Post")


def test_a_record_that_cannot_be_decoded_names_the_cause(registry, protos):
    reader = reading(registry)
    assert "set messages.format to avro" in reader.refusal(as_avro(registry, TICKET, row(1, "t")))
    whole = as_protobuf(registry, protos.Ticket(id=1, text="退款", at={"seconds": 1}))
    assert reader.refusal(whole[:-1]).startswith("not_protobuf: the record does not fit")
    chance, kinds = random.Random(0), set()
    for _ in range(1000):
        at = chance.randrange(5, len(whole))
        kinds |= set(map(type, reader.all(whole[:at] + chance.randbytes(chance.randrange(12)))))
    assert kinds == {Message, BadMessage}
