"""Records as confluent-kafka's own serialisers write them."""

import json
import subprocess
import sys
from types import SimpleNamespace

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def avro_record(name, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}


NULLABLE = ["null", "string"]
TICKET = avro_record("Ticket", id="long", text=NULLABLE, label=NULLABLE)
_ROW = avro_record("Value", id="long", text=NULLABLE, label=NULLABLE)
_SOURCE = avro_record("Source", connector="string", ts_ms="long", db="string", table=NULLABLE)
CHANGE = avro_record(
    "Envelope", before=["null", _ROW], after=["null", "Value"], source=_SOURCE, op="string"
)
CHANGE_KEY = avro_record("Key", id="long")

PROTOS = {
    "shop/customer.proto": """syntax = "proto3"; package shop;
        message Customer { string tier = 1; }""",
    "shop/ticket.proto": """syntax = "proto3"; package shop;
        import "shop/customer.proto";
        import "google/protobuf/any.proto";
        import "google/protobuf/timestamp.proto";
        import "google/protobuf/wrappers.proto";
        // import "not/there.proto";
        enum Queue { NONE = 0; BILLING = 1; }
        message Ticket {
          int64 id = 1; string text = 2; string label = 3; Customer customer = 4;
          google.protobuf.Timestamp at = 5; Queue queue = 6; map<string, int32> counts = 7;
          google.protobuf.StringValue note = 8; google.protobuf.Any extra = 9;
        }
        message Thread {
          map<string, string> tags = 1;
          message Post { string id = 1; string text = 2; }
          repeated Post posts = 2;
        }""",
}


def compile_protos(folder):
    """The folder that holds the files, and a class for each of their messages."""
    (folder / "shop").mkdir()
    for name, text in PROTOS.items():
        (folder / name).write_text(text)
    options = ["-I.", "--include_imports", "--descriptor_set_out=all", "shop/ticket.proto"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options], cwd=folder, check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((folder / "all").read_bytes()).file:
        pool.Add(file)
    classes = {
        name.rpartition(".")[2]: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        for name in ("shop.Ticket", "shop.Thread", "shop.Thread.Post")
    }
    return SimpleNamespace(folder=folder, **classes)


def as_avro(registry, schema, value, topic="tickets", field="value", references=(), **options):
    headers = options.pop("headers", None)
    serialise = AvroSerializer(
        SchemaRegistryClient({"url": registry.url}),
        Schema(json.dumps(schema), "AVRO", list(references)),
        conf={"subject.name.strategy.type": "TOPIC", **options},
    )
    return serialise(value, SerializationContext(topic, field, headers))


def from_avro(registry, record):
    client = SchemaRegistryClient({"url": registry.url})
    read = AvroDeserializer(client, conf={"subject.name.strategy.type": "TOPIC"})
    return read(record, SerializationContext("tickets", "value"))


def as_protobuf(registry, message, topic="tickets", headers=None, **options):
    serialise = ProtobufSerializer(
        type(message),
        SchemaRegistryClient({"url": registry.url}),
        {"subject.name.strategy.type": "TOPIC", **options},
    )
    return serialise(message, SerializationContext(topic, "value", headers))
