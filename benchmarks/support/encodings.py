"""The formats in which the daemon's benchmarks send their messages."""

import json

from knnstream.messages.codecs import Schema, frame
from knnstream.messages.codecs.decoder import make_codec

FIELDS = [
    {"name": "id", "type": "string"},
    {"name": "text", "type": "string"},
    {"name": "label", "type": ["null", "string"]},
]
SCHEMAS = {
    "avro": json.dumps({"type": "record", "name": "Post", "fields": FIELDS}),
    "protobuf": 'syntax = "proto3"; message Post { string id = 1; string text = 2; }',
}


def as_json(value):
    return json.dumps(value, ensure_ascii=False).encode()


def with_schema(registry, format):
    """The daemon's settings for this format, and a function that writes a row in it."""
    body = {"schemaType": format.upper(), "schema": SCHEMAS[format]}
    id = registry.register(format, body)["id"]
    codec = make_codec(Schema(format, SCHEMAS[format]), None, ["id"])
    settings = {"messages__format": format, "messages__registry__url": registry.url}
    return settings, lambda row: frame(id, codec.encode(row, framed=True))
