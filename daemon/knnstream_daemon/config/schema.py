"""Every key of config.yaml, with its type and default."""

import re
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from knnstream.errors import SettingsError
from knnstream.events import FIRST
from knnstream.messages.changes import DELETED, Envelope
from knnstream.messages.codecs import SCHEMA_FORMATS, RecordFormat
from knnstream.messages.fields import FieldNames, check_copied, check_result_field
from knnstream.results import Status
from knnstream.rising import MIN_MESSAGES
from knnstream.settings import ModelSettings, Share
from knnstream.state.text_memory import DEFAULT_RECENT_TEXTS
from knnstream.teacher import Policy
from knnstream_daemon.config.security import Credentials, KafkaSecurity, Login, Secrets

TOPIC_NAME = r"^[A-Za-z0-9._-]{1,249}$"
TopicName = Annotated[str, Meta(pattern=TOPIC_NAME)]

T = TypeVar("T", bound=str)

Name = Annotated[str, Meta(min_length=1)]
Port = Annotated[int, Meta(ge=0, le=65_535)]
Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Route(Section, frozen=True):
    """A `label` stands for its whole subtree. A result must fit every key that is given."""

    topic: TopicName
    label: str | tuple[str, ...] = ()
    status: Status | tuple[Status, ...] = ()
    min_confidence: Share = 0
    below: Share | None = None
    question: str = FIRST  # The one whose answer is tested.

    def __post_init__(self) -> None:
        if not (self.labels or self.statuses or self.min_confidence or self.below is not None):
            raise ValueError("a route needs a label or a status, or min_confidence or below")
        if self.below is not None and self.below <= self.min_confidence:
            raise ValueError("below must be above min_confidence, or no result can fit")
        if any(label.endswith("*") for label in self.labels):
            raise ValueError("a label stands for all below it too: leave out the *")
        if self.labels and "unknown" in self.statuses:
            raise ValueError("an unknown result has no label: give `unknown` a route of its own")

    @property
    def labels(self) -> tuple[str, ...]:
        return _listed(self.label)

    @property
    def statuses(self) -> tuple[str, ...]:
        return _listed(self.status)


def _listed(value: T | tuple[T, ...]) -> tuple[T, ...]:
    return value if isinstance(value, tuple) else (value,)


class ServeConfig(Secrets, frozen=True):
    host: Name = "127.0.0.1"
    port: Port = 8400
    token: Name | None = None
    tag_token: Name | None = None
    allowed_hosts: tuple[Name, ...] = ()
    metrics_port: Port | None = None

    def __post_init__(self) -> None:
        for key, token in (("token", self.token), ("tag_token", self.tag_token)):
            if token is not None and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", token):
                raise ValueError(
                    f"{key} must fit in an HTTP header: ASCII, with no white space around it"
                )
        if self.token is not None and self.token == self.tag_token:
            raise ValueError("tag_token must differ from token, or it could do everything")
        if any(re.search(r"[/*\s]", host) for host in self.allowed_hosts):
            raise ValueError("allowed_hosts takes plain names, such as labels.example.com")


class TopicsConfig(Section, frozen=True):
    input: TopicName = "knnstream.input"
    output: TopicName = "knnstream.output"
    feedback: TopicName | None = None
    dead_letter: TopicName = "knnstream.dead-letter"
    events: TopicName = "knnstream.events"
    revisions: TopicName | None = None
    routes: tuple[Route, ...] = ()
    routed_to_output: bool = True

    def __post_init__(self) -> None:
        for key, name in (("feedback", self.feedback), ("revisions", self.revisions)):
            if (name or "").lower() in ("none", "null", "nil", "false", "off", "no"):
                raise ValueError(f"to have no {key} topic, leave {key} empty")
        names = [*self.consumed, *self.produced]
        if shared := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"each topic needs a name of its own, but two are named {shared[0]}")

    @property
    def consumed(self) -> list[str]:
        return [self.input, self.feedback] if self.feedback else [self.input]

    @property
    def produced(self) -> list[str]:
        routed = dict.fromkeys(route.topic for route in self.routes)
        revisions = [self.revisions] if self.revisions and self.revisions != self.output else []
        return [self.output, self.dead_letter, self.events, *revisions, *routed]


class NewTopics(Section, frozen=True):
    create: bool = True
    partitions: Count = 6
    replication_factor: Count | None = None


class KafkaConfig(Section, frozen=True):
    bootstrap_servers: Name | Annotated[tuple[Name, ...], Meta(min_length=1)] = "localhost:9092"
    group_id: Name = "knnstream"
    timeout_seconds: Seconds = 30
    topics: TopicsConfig = TopicsConfig()
    new_topics: NewTopics = NewTopics()
    security: KafkaSecurity = field(default_factory=KafkaSecurity)
    client_options: dict[str, Any] = field(default_factory=dict)
    consumer_options: dict[str, Any] = field(default_factory=dict)
    producer_options: dict[str, Any] = field(default_factory=dict)

    @property
    def servers(self) -> list[str]:
        listed = self.bootstrap_servers
        return [name.strip() for name in (listed.split(",") if isinstance(listed, str) else listed)]


class StateConfig(Credentials, frozen=True):
    url: Name = "redis://localhost:6379/0"
    prefix: Name = "knnstream"
    sentinel: Login = Login()
    timeout_seconds: Seconds = 5
    client_options: dict[str, Any] = field(default_factory=dict)
    snapshot_seconds: Seconds = 600
    snapshot_events: Count = 100_000
    snapshot_after_forget_seconds: Seconds = 60
    purge_seconds: Seconds = 600
    accept_loss: bool = False
    recent_ids: Annotated[int, Meta(ge=0, le=100_000_000)] = 1_000_000
    recent_texts: Annotated[int, Meta(ge=0, le=100_000_000)] = DEFAULT_RECENT_TEXTS


class RegistryConfig(Credentials, frozen=True):
    url: Name | None = None  # several are separated by commas
    token: str | None = None
    token_file: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    timeout_seconds: Seconds = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(map(bool, (self.username, self.token, self.token_file))) > 1:
            raise ValueError("set only one of username, token and token_file")
        for url in map(urlsplit, self.urls):
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("url must begin with http:// or https://")
            if (self.ca_file or self.cert_file) and url.scheme != "https":
                raise ValueError("ca_file and cert_file need a url that begins with https://")

    @property
    def urls(self) -> list[str]:
        return [url.strip() for url in self.url.split(",")] if self.url else []


class MessagesConfig(Section, frozen=True):
    format: RecordFormat = "json"
    registry: RegistryConfig = field(default_factory=RegistryConfig)
    schema_file: Name | None = None
    message_type: Name | None = None
    envelope: Envelope | None = None
    table: Name | None = None
    id_from_key: bool = False
    key_format: Literal["auto", "integer"] = "auto"
    fields: FieldNames = FieldNames()
    copy: tuple[Name, ...] = ()
    result_field: Name | None = None
    teach: bool = True
    explain: bool = False

    def __post_init__(self) -> None:
        self._check_format()
        check_copied(self.copy)
        if self.result_field:
            check_result_field(self.result_field, self.fields)

    @property
    def stream(self) -> Envelope | None:
        """The kind of change stream. Only a flattened one has Debezium's mark of deletion."""
        return self.envelope or ("flattened" if self.fields.forget == DELETED else None)

    def _check_format(self) -> None:
        has_schema = self.format in SCHEMA_FORMATS
        if has_schema and bool(self.registry.url) == bool(self.schema_file):
            raise ValueError(f"format {self.format} needs either registry.url or schema_file")
        if self.schema_file and not has_schema:
            raise ValueError("schema_file needs format avro or protobuf")
        if self.message_type and self.format != "protobuf":
            raise ValueError("message_type needs format protobuf")
        if self.table and self.envelope not in ("debezium", "canal"):
            raise ValueError("table needs envelope debezium or canal")
        if self.envelope and self.format != "json" and (self.envelope == "canal" or not has_schema):
            raise ValueError(f"envelope {self.envelope} cannot be read in format {self.format}")


class DaemonConfig(Section, frozen=True):
    batch_size: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    stall_seconds: Seconds = 120
    dead_letter_alarm: Count = 100


class RisingConfig(Section, frozen=True):
    enabled: bool = True
    min_messages: Annotated[int, Meta(ge=3, le=100)] = MIN_MESSAGES


class TeacherConfig(Secrets, frozen=True):
    url: Name | None = None
    model: Name | None = None
    api_key: str | None = None
    api_key_file: str | None = None
    instructions: str = ""
    below: Share = Policy().below
    random_share: Share = Policy().random_share
    calls_per_day: Annotated[int, Meta(ge=0, le=10**9)] = Policy().calls_per_day
    concurrency: Annotated[int, Meta(ge=1, le=100)] = 8
    timeout_seconds: Seconds = 30
    temperature: Annotated[float, Meta(ge=0, le=2)] = 0
    json_schema: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.url and not re.fullmatch(r"https?://[^/\s?#]+\S*", self.url):
            raise ValueError("url must begin with http:// or https://")

    @property
    def policy(self) -> Policy:
        return Policy(self.below, self.random_share, self.calls_per_day)

    def read_api_key(self) -> str | None:
        key = self.read("api_key")
        if key and not re.fullmatch(r"[!-~]+", key):
            raise SettingsError("teacher.api_key must fit in an HTTP header: ASCII, with no spaces")
        return key


class MetricsConfig(Section, frozen=True):
    host: Name = "127.0.0.1"
    port: Port = 9464
    max_labels: Annotated[int, Meta(ge=0)] = 200


class LogConfig(Section, frozen=True):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["json", "text"] = "json"


class Config(Section, frozen=True):
    kafka: KafkaConfig = KafkaConfig()
    state: StateConfig = StateConfig()
    messages: MessagesConfig = MessagesConfig()
    daemon: DaemonConfig = DaemonConfig()
    rising: RisingConfig = RisingConfig()
    teacher: TeacherConfig = TeacherConfig()
    serve: ServeConfig = ServeConfig()
    metrics: MetricsConfig = MetricsConfig()
    log: LogConfig = LogConfig()
    # Only the keys that the user set: `ModelSettings.updated` lays them over a state's settings.
    model: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.kafka.topics.feedback and not self.messages.teach:
            raise ValueError("kafka.topics.feedback is of no use while messages.teach is false")
        if self.revised_topics and not self.state.recent_ids:
            raise ValueError("revisions need state.recent_ids, by which a message is found again")
        if isinstance(questions := self.model.get("questions"), dict):
            for name in filter(questions.__contains__, self.messages.fields.paths):
                raise ValueError(f"{name!r} cannot name a question: it is in messages.fields")

    @property
    def revised_topics(self) -> list[str]:
        """Those that may get a new result when a message's answer changes."""
        topics = self.kafka.topics
        routed = [route.topic for route in topics.routes]
        if topics.revisions:
            return [topics.revisions, *routed]
        return routed if self.teacher.url else []

    def model_settings(self) -> ModelSettings:
        """The `model` section in full, with defaults for the keys that it leaves out."""
        return ModelSettings().updated(self.model)
