"""Makes the decoder that the `messages` section of the config describes."""

from pathlib import Path

from knnstream.errors import SettingsError
from knnstream.messages.codecs.decoder import Decoder
from knnstream.messages.codecs.loading import read_schema_file
from knnstream.messages.codecs.schemas import BadSchema
from knnstream.messages.paths import steps
from knnstream_daemon.config.schema import MessagesConfig
from knnstream_daemon.kafka.schema_registry import SchemaRegistry


def make_decoder(config: MessagesConfig) -> Decoder:
    """Reads the schema file, if there is one. The registry is not asked until a record needs it."""
    registry = SchemaRegistry(config.registry, config.format) if config.registry.url else None
    path = config.schema_file
    try:
        schema = read_schema_file(Path(path), config.format) if path else None
        id_path = steps(config.fields.id)
        return Decoder(config.format, registry, schema, config.message_type, id_path)
    except BadSchema as error:
        raise SettingsError(f"messages.schema_file {path}: {error}") from None
