"""The formats of a stream's records: JSON, plain text, Avro and Protobuf.

`decoder.py` makes a plain object of a record's value or key, for the parser to read. Avro and
Protobuf come with extras, so their modules are imported only when a schema calls for them.
"""
