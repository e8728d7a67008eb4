"""Avro as confluent-kafka writes it, and the registry that holds its schemas."""

import io
import json
import random
from base64 import b64encode
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaReference, header_schema_id_serializer

from knnstream.errors import SettingsError
from knnstream.events import Document
from knnstream.messages.message import BadMessage, Message
from knnstream_daemon.kafka.producing.records import reply
from knnstream_daemon.kafka.schema_registry import RegistryUnavailable
from tests.servers import free_port
from tests.servers.certificates import make_certificate
from tests.servers.schema_registry import SchemaRegistry
from tests.topics.records import Reader, Record, row
from tests.topics.serialisers import CHANGE_KEY, NULLABLE, TICKET, as_avro, avro_record, from_avro

REFUND = row(7, "退款什么时候到账")
DOCUMENT = Document("7", "退款什么时候到账")


def reading(registry, **settings):
    return Reader(format="avro", registry={"url": registry.url}, **settings)


def plain_avro(schema, value):
    fastavro.schemaless_writer(buffer := io.BytesIO(), schema, value)
    return buffer.getvalue()


def test_each_record_is_read_by_its_own_version_which_is_fetched_once(registry):
    later = avro_record("Ticket", shop="int", text="string", id="string")
    old, new = as_avro(registry, TICKET, REFUND), as_avro(registry, later, row("7", "新", shop=3))
    reader, registry.requests = reading(registry), []
    texts = [reader.one(value).document.text for value in (old, new, old, new)]
    assert texts == [DOCUMENT.text, "新"] * 2
    assert registry.requests == ["/schemas/ids/1", "/schemas/ids/2"]


def test_references_unions_and_logical_types(registry):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 0}
    for name, schema, references in [
        ("Money", avro_record("shop.Money", cents=money), []),
        ("Post", avro_record("shop.Post", body="string", paid="shop.Money"), ["Money"]),
    ]:
        named = [{"name": f"shop.{r}", "subject": f"a/{r}", "version": 1} for r in references]
        registry.register(f"a/{name}", {"schema": json.dumps(schema), "references": named})
    schema = avro_record(
        "Thread",
        id={"type": "string", "logicalType": "uuid"},
        posts={"type": "array", "items": ["null", "shop.Post"]},
        label=["null", {"type": "enum", "name": "Queue", "symbols": ["BILLING"]}],
        at={"type": "long", "logicalType": "timestamp-millis"},
        due={"type": "int", "logicalType": "date"},
        refund="shop.Money",
    )
    value = {
        "id": UUID(int=5),
        "posts": [None, {"body": "退款", "paid": {"cents": Decimal(2**60 + 1)}}],
        "label": "BILLING",
        "at": datetime(2026, 3, 1, 8, tzinfo=UTC),
        "due": date(2026, 3, 2),
        "refund": {"cents": Decimal(1)},
    }
    references = [SchemaReference(f"shop.{name}", f"a/{name}", 1) for name in ("Post", "Money")]
    record = as_avro(registry, schema, value, references=references)
    message = reading(registry, fields={"text": "posts[*].body"}).one(record)
    assert message.document == Document(str(UUID(int=5)), "退款")
    assert message.teaching.labels == ("BILLING",)
    assert message.record["posts"][1]["paid"] == {"cents": str(2**60 + 1)}
    assert (message.record["at"], message.record["due"]) == ("2026-03-01T08:00:00Z", "2026-03-02")


def test_a_schema_may_be_a_union_of_references(registry):
    for name, fields in ("Opened", {"id": "long"}), ("Closed", {"by": "string", "id": "long"}):
        schema = avro_record(f"shop.{name}", text="string", **fields)
        registry.register(name, {"schema": json.dumps(schema)})
    references = [SchemaReference(f"shop.{name}", name, 1) for name in ("Opened", "Closed")]
    for value in {"id": 7, "text": "退款"}, {"id": 8, "text": "到账", "by": "a"}:
        record = as_avro(registry, ["shop.Opened", "shop.Closed"], value, references=references)
        assert reading(registry).one(record).record == from_avro(registry, record) == value


@pytest.mark.parametrize(("kind", "default"), [("string", None), ("string", 0), (NULLABLE, [])])
def test_a_default_that_does_not_fit_its_field_is_of_no_concern(registry, kind, default):
    schema = avro_record("Ticket", id="long", text=kind)
    value = b"\0\0\0\0\1" + plain_avro(schema, REFUND)
    schema["fields"][1]["default"] = default
    registry.register("tickets-value", {"schema": json.dumps(schema)})
    assert reading(registry).one(value).document == DOCUMENT


def test_the_subject_tells_apart_the_contexts_that_have_the_same_ids(registry):
    def written(server, topic, *order):
        post = avro_record("Post", **dict.fromkeys(order, "string"))
        server.register("post", {"schema": json.dumps(post)})
        schema, references = avro_record("T", post="Post"), [SchemaReference("Post", "post", 1)]
        value = {"post": {"text": "退款", "label": "售后"}}
        return as_avro(server, schema, value, topic, references=references)

    reader = reading(registry, fields={"text": "post.text", "label": "post.label"})
    with SchemaRegistry() as context:
        registry.contexts["shop"] = context
        records = {
            "a": written(registry, "a", "label", "text"),
            "b": written(context, "b", "text", "label"),
        }
        assert records["a"][:5] == records["b"][:5]
        for topic, record in records.items():
            taught = reader.one(record, topic=topic).teaching
            assert (taught.text, taught.labels) == ("退款", ("售后",))


def test_a_time_past_the_calendar_does_not_cost_the_message(registry):
    schema = avro_record(
        "T", text="string", due={"type": "long", "logicalType": "timestamp-micros"}
    )
    record = as_avro(registry, schema, {"text": "退款", "due": 2**63 - 1})
    assert reading(registry).one(record).record == {"text": "退款", "due": 2**63 - 1}


@pytest.mark.parametrize(
    ("schema", "key"), [(CHANGE_KEY, {"id": 9}), ({"type": "string"}, "9"), ({"type": "long"}, 9)]
)
def test_the_id_comes_from_an_avro_key(registry, schema, key):
    key, value = as_avro(registry, schema, key, field="key"), as_avro(registry, TICKET, REFUND)
    assert reading(registry, id_from_key=True).one(value, key).document.id == "9"


def test_a_header_may_name_the_schema_and_does_not_reach_the_result(registry):
    headers = [("trace", b"1")]
    in_header = {"schema.id.serializer": header_schema_id_serializer, "headers": headers}
    value = as_avro(registry, TICKET, REFUND, **in_header)
    assert reading(registry).one(value, headers=headers).document == DOCUMENT
    assert reply("out", Record(value, None, headers), b"{}", "7").headers == [("trace", b"1")]
    assert reply("dead", Record(value, None, headers), value).headers == headers


def test_a_schema_file_reads_records_with_and_without_a_schemas_id(registry, tmp_path):
    schema = avro_record("Ticket", label=NULLABLE, id="long", text="string")
    (path := tmp_path / "ticket.avsc").write_text("\ufeff" + json.dumps(schema), encoding="utf-8")
    reader = Reader(format="avro", schema_file=str(path))
    for value in plain_avro(schema, REFUND), as_avro(registry, schema, REFUND):
        assert reader.one(value).document == DOCUMENT
    assert "bytes are left over" in reader.refusal(plain_avro(schema, REFUND) + b"\2")

    for content, error in [("{", "not an Avro schema"), ('"shop.Post"', "Post is not defined")]:
        path.write_text(content)
        with pytest.raises(SettingsError, match=f"messages.schema_file .*{error}"):
            Reader(format="avro", schema_file=str(path))


def test_a_record_that_cannot_be_decoded_names_the_cause(registry):
    reader, whole = reading(registry), as_avro(registry, TICKET, REFUND)
    assert reader.refusal(whole[:-5]).endswith("does not fit its schema: it ends too soon")
    assert "set messages.format to json" in reader.refusal(REFUND)
    assert "set messages.schema_file" in reader.refusal(plain_avro(TICKET, REFUND))
    assert reader.refusal(as_avro(registry, {"type": "string"}, "退款")).startswith("not_object")
    registry.requests.clear()
    for _ in range(3):
        assert reader.refusal(b"\0\0\0\0\x63\2").startswith("unknown_schema: schema 99: the")
    assert reader.refusal(b"\0\xff\xff\xff\xff\2").startswith("unknown_schema")
    assert registry.requests == ["/schemas/ids/99"] * 2  # with the subject, and without


def test_damaged_bytes_give_a_message_or_a_dead_letter(registry):
    reader, whole = reading(registry), as_avro(registry, TICKET, REFUND)
    chance, kinds = random.Random(0), set()
    for _ in range(1000):
        at = chance.randrange(5, len(whole))
        kinds |= set(map(type, reader.all(whole[:at] + chance.randbytes(chance.randrange(12)))))
    assert BadMessage in kinds and kinds <= {Message, BadMessage}


def test_a_record_of_a_recursive_type_may_not_nest_without_end(registry):
    schema = avro_record("Post", text="string", reply=["null", "Post"])
    start = as_avro(registry, schema, {"text": "a", "reply": None})[:5]
    reader = reading(registry)
    assert reader.one(start + b"\2a\2" * 20 + b"\2a\0").document.text == "a"
    assert reader.refusal(start + b"\2a\2" * 300_000 + b"\2a\0").startswith("too_deep")


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (500, {"error_code": 50001}),
        (503, b"<html>"),
        (429, {}),
        (403, {"error_code": 40301}),
        (404, b"<html>no such route</html>"),
        (404, {"error_code": 404}),
        (200, b"<html>please log in</html>"),
    ],
)
def test_a_failing_registry_is_an_outage_and_is_not_remembered(registry, status, body):
    reader, value = reading(registry), as_avro(registry, TICKET, REFUND)
    registry.failure = status, body
    with pytest.raises(RegistryUnavailable, match="schema registry at http"):
        reader.all(value)
    registry.failure = None
    assert reader.one(value).document == DOCUMENT


def test_the_next_url_is_asked_when_one_is_down(registry):
    value = as_avro(registry, TICKET, REFUND)
    with SchemaRegistry() as failing:
        failing.failure = 503, {}
        urls = f"http://127.0.0.1:{free_port()}, {failing.url}, {registry.url}/"
        assert Reader(format="avro", registry={"url": urls}).one(value).document == DOCUMENT


def test_basic_and_bearer_authentication_over_tls(tmp_path):
    certificate, token = make_certificate(tmp_path), tmp_path / "token"
    value = b"\0\0\0\0\1" + plain_avro(TICKET, REFUND)
    with SchemaRegistry(certificate) as registry:
        registry.register("tickets-value", {"schema": json.dumps(TICKET)})
        trusting = {"url": registry.url, "ca_file": str(certificate.cert_file)}

        def reader(**keys):
            return Reader(format="avro", registry=trusting | keys)

        registry.authorization = "Basic " + b64encode(b"tagger:s3/cret").decode()
        assert reader(username="tagger", password="s3/cret").one(value).document == DOCUMENT
        in_url = registry.url.replace("//", "//tagger:s3%2Fcret@")
        assert reader(url=in_url).one(value).document == DOCUMENT
        with pytest.raises(RegistryUnavailable, match="401: check the credentials") as refused:
            reader(url=in_url.replace("s3", "wrong")).all(value)
        assert "wrong" not in str(refused.value)
        with pytest.raises(RegistryUnavailable, match="certificate"):
            reader(ca_file=None).all(value)

        registry.authorization = "Bearer renewed"
        token.write_text("expired\n")
        with_token = reader(token_file=str(token))
        with pytest.raises(RegistryUnavailable, match="401"):
            with_token.all(value)
        token.write_text("renewed\n")
        assert with_token.one(value).document == DOCUMENT
