"""A client of a Confluent-style schema registry. It only reads."""

import base64
import ssl
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlencode, urlsplit
from urllib.request import HTTPSHandler, Request, build_opener

import msgspec
from msgspec import Struct

from knnstream.errors import SettingsError, TryLater
from knnstream.messages.codecs import BadSchema, RecordFormat, Schema, SchemaId
from knnstream_daemon.config.schema import RegistryConfig

MAX_REPLY_BYTES = 16 * 1024 * 1024
MAX_REFERENCE_DEPTH = 32

_FORMATS: dict[str, RecordFormat] = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json"}
# The registry's own codes for a subject, a version and a schema that it does not have. Any other
# 404 comes from a wrong URL or a proxy, and says nothing about the record.
_NOT_FOUND = (40401, 40402, 40403)


class RegistryUnavailable(TryLater):
    """The registry gave no answer that can be acted on."""


class _Reference(Struct):
    name: str
    subject: str
    version: int


class _Reply(Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None
    id: int = 0


class _Failure(Struct):
    error_code: int = 0


class SchemaRegistry:
    """Methods raise BadSchema for what the registry does not have, and else RegistryUnavailable."""

    def __init__(self, config: RegistryConfig, format: RecordFormat) -> None:
        self._config = config
        self._query = {"referenceFormat": "qualified"}  # with their contexts
        if format == "protobuf":  # A descriptor needs no compiling. Some registries send the text.
            self._query["format"] = "serialized"
        self._urls = config.urls
        self._opener = build_opener(HTTPSHandler(context=_tls_context(config)))
        self._secret_headers(None, None)  # A file that cannot be read stops the start.

    def schema(self, id: SchemaId, subject: str) -> Schema:
        """Each of a registry's contexts numbers its schemas anew. The subject says which it is."""
        if not isinstance(id, int):
            return self._resolve(self._get(f"schemas/guids/{id}"))
        # A registry may answer such an id as it does a wrong URL, and that would stop the stream.
        if not 0 < id < 2**31:
            raise BadSchema("no registry gives out such an id")
        with suppress(BadSchema):  # The subject may be named after the record, not the topic.
            return self._resolve(self._get(f"schemas/ids/{id}", subject=subject))
        return self._resolve(self._get(f"schemas/ids/{id}"))

    def latest(self, subject: str) -> tuple[int, Schema]:
        """The id and the schema of a subject's last version."""
        reply = self._get(f"subjects/{quote(subject, safe='')}/versions/latest")
        return reply.id, self._resolve(reply)

    def _resolve(self, reply: _Reply, depth: int = 0) -> Schema:
        if (format := _FORMATS.get(reply.schema_type or "AVRO")) is None:
            raise BadSchema(f"it is of type {reply.schema_type}")
        if depth > MAX_REFERENCE_DEPTH:
            raise BadSchema(f"its references go more than {MAX_REFERENCE_DEPTH} deep")
        references = {}
        for each in reply.references or () if format != "json" else ():
            path = f"subjects/{quote(each.subject, safe='')}/versions/{each.version}"
            references[each.name] = self._resolve(self._get(path, deleted="true"), depth + 1)
        return Schema(format, reply.schema, references)

    def _get(self, path: str, **query: str) -> _Reply:
        """Ask each URL in turn, beginning with the one that answered last."""
        for url in self._urls[:-1]:
            try:
                return self._ask(url, path, query)
            except RegistryUnavailable:
                self._urls = [*self._urls[1:], url]
        return self._ask(self._urls[0], path, query)

    def _ask(self, url: str, path: str, query: dict[str, str]) -> _Reply:
        parts = urlsplit(url)
        base = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        request = Request(f"{base}/{path}?{urlencode(query | self._query)}")
        request.add_header("Accept", "application/vnd.schemaregistry.v1+json, application/json")
        try:
            for name, value in self._secret_headers(parts.username, parts.password).items():
                request.add_unredirected_header(name, value)
            with self._opener.open(request, timeout=self._config.timeout_seconds) as response:
                return msgspec.json.decode(response.read(MAX_REPLY_BYTES), type=_Reply)
        except HTTPError as error:
            if error.code == 404 and _error_code(error) in _NOT_FOUND:
                raise BadSchema(f"the registry at {base} does not have {path}") from None
            cause = f"it answered {error.code}{_remedy(error.code)}"
        except msgspec.DecodeError:
            cause = "its answer is not a schema: check messages.registry.url"
        except SettingsError as error:
            cause = str(error)
        except ValueError:  # Its message would quote the header.
            cause = "a token or a header has a character that HTTP does not allow"
        except (OSError, HTTPException) as error:
            cause = str(error.reason if isinstance(error, URLError) else error)
        raise RegistryUnavailable(f"cannot read the schema registry at {base}: {cause}")

    def _secret_headers(self, url_user: str | None, url_password: str | None) -> dict[str, str]:
        """Files are read for each request, so that a renewed token needs no restart."""
        config, headers = self._config, dict(self._config.headers)
        if token := config.read("token"):
            headers["Authorization"] = f"Bearer {token}"
        elif user := config.username or unquote(url_user or ""):
            pair = f"{user}:{config.read('password') or unquote(url_password or '')}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        return headers


def _error_code(error: HTTPError) -> Any:
    try:
        return msgspec.json.decode(error.read(MAX_REPLY_BYTES), type=_Failure).error_code
    except (msgspec.DecodeError, OSError, HTTPException):
        return None


def _remedy(status: int) -> str:
    if status in (401, 403):
        return ": check the credentials in messages.registry"
    return ": check messages.registry.url" if status == 404 else ""


def _tls_context(config: RegistryConfig) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
        if config.cert_file:
            context.load_cert_chain(config.cert_file, config.key_file)
    except OSError as error:
        raise SettingsError(
            f"messages.registry: cannot load ca_file, cert_file or key_file: {error}"
        ) from None
    return context
