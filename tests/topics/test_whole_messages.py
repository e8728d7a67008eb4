"""What `messages.result_field` writes for each format."""

import json

from knnstream.messages.fields import encode_output
from knnstream.results import Result
from tests.topics.records import Reader, canal, debezium, row, wrapped
from tests.topics.serialisers import as_avro, as_protobuf, avro_record

LONG = 2**62 + 1


def written(message):
    output = json.loads(
        encode_output(Result("7", "unknown", None, [], 0, [], None, 0), message, "r")
    )
    assert output.pop("r")["status"] == "unknown"
    return output


def test_a_text():
    assert written(Reader(format="text").one("退款".encode())) == {"text": "退款"}


def test_a_changed_row_without_its_envelope():
    ticket = row(LONG, "退款", views=3)
    assert written(Reader(envelope="debezium").one(wrapped(debezium("c", after=ticket)))) == ticket
    rows = [row("1", "退款", price="1.10"), row("2", "快递", price=None)]
    assert [written(each) for each in Reader(envelope="canal").all(canal("INSERT", rows))] == rows


def test_avro_and_protobuf(registry, protos):
    schema = avro_record("Ticket", id="long", text="string", photo="bytes")
    value = as_avro(registry, schema, {"id": LONG, "text": "退款", "photo": b"\xff"})
    message = Reader(format="avro", registry={"url": registry.url}).one(value)
    assert written(message) == {"id": LONG, "text": "退款", "photo": "/w=="}

    value = as_protobuf(registry, protos.Ticket(id=LONG, text="退款", queue="BILLING"), "others")
    message = Reader(format="protobuf", registry={"url": registry.url}).one(value)
    assert written(message) == {"id": LONG, "text": "退款", "queue": "BILLING"}
