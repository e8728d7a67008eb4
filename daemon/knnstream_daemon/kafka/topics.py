"""Looks up, creates and watches topics, with the leaders and offsets of their partitions."""

import re
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition
from kafka.errors import (
    KafkaError,
    NoError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    for_code,
)

from knnstream.errors import InputError
from knnstream_daemon.config.schema import TOPIC_NAME, KafkaConfig
from knnstream_daemon.kafka.client_internals import forget_controller
from knnstream_daemon.kafka.clients import (
    ISOLATION,
    KafkaUnavailable,
    connect_admin,
    kafka_errors,
    with_retries,
)

_BROKER_DEFAULT = -1
INTERVAL_SECONDS = 1.0  # between the monitor's rounds of questions


class TopicMetadata(NamedTuple):
    """What the brokers say about some topics."""

    # An id changes when its topic is created again. Brokers before 2.8 give none: then the name.
    ids: dict[str, str]
    partitions: list[TopicPartition]
    leaders: dict[TopicPartition, int]  # without the partitions that have none
    rights: dict[str, list[str]]  # such as "WRITE"; without the topics for which brokers do not say


def describe_topics(
    admin: KafkaAdminClient, names: Sequence[str], retry_seconds: float = 0
) -> TopicMetadata:
    """Raises KafkaUnavailable if one of the topics is missing."""
    metadata = TopicMetadata({}, [], {}, {})
    for topic in _describe(admin, names, retry_seconds):
        name, error = topic["name"], for_code(topic["error_code"])
        if error is UnknownTopicOrPartitionError:
            raise KafkaUnavailable(f"topic {name} does not exist")
        if error is TopicAuthorizationFailedError:
            raise KafkaUnavailable(f"the principal lacks Describe on topic {name}")
        if error is not NoError:
            raise KafkaUnavailable(f"cannot describe topic {name}: {error.__name__}")
        metadata.ids[name] = str(topic.get("topic_id") or name)
        if "DESCRIBE" in (rights := topic.get("authorized_operations") or ()):
            metadata.rights[name] = list(rights)
        for described in topic["partitions"]:
            partition = TopicPartition(name, described["partition_index"])
            metadata.partitions.append(partition)
            if described["leader_id"] >= 0:
                metadata.leaders[partition] = described["leader_id"]
    metadata.partitions.sort(key=lambda p: (names.index(p.topic), p.partition))
    return metadata


def list_offsets(
    admin: KafkaAdminClient,
    config: KafkaConfig,
    leaders: Mapping[TopicPartition, int],
    partitions: Iterable[TopicPartition],
    at: int,
) -> dict[TopicPartition, int]:
    """The offsets at an `OffsetSpec` or a time in ms, or -1 where no record is that late.

    Partitions whose leader is missing or does not answer are left out.
    """
    isolation = config.consumer_options.get("isolation_level", ISOLATION)
    by_leader = defaultdict(list)
    for partition in partitions:
        if partition in leaders:
            by_leader[leaders[partition]].append(partition)
    offsets: dict[TopicPartition, int] = {}
    for led in by_leader.values():
        with suppress(KafkaError):
            found = admin.list_partition_offsets(dict.fromkeys(led, at), isolation, timeout_ms=1)
            offsets |= {partition: answer.offset for partition, answer in found.items()}
    return offsets


def partition_name(partition: TopicPartition) -> str:
    return f"{partition.topic}:{partition.partition}"


def ensure_topics(admin: KafkaAdminClient, config: KafkaConfig, names: Sequence[str]) -> list[str]:
    """Create the topics that do not exist, and return their names."""
    missing = [
        topic["name"]
        for topic in _describe(admin, names, config.timeout_seconds)
        if for_code(topic["error_code"]) is UnknownTopicOrPartitionError
    ]
    if not missing:
        return []
    if not config.new_topics.create:
        raise KafkaUnavailable(
            f"topic {missing[0]} does not exist, and kafka.new_topics.create is false"
        )
    layout = {
        "num_partitions": config.new_topics.partitions,
        "replication_factor": config.new_topics.replication_factor or _BROKER_DEFAULT,
    }

    def create() -> Any:
        forget_controller(admin)
        return admin.create_topics(dict.fromkeys(missing, layout), raise_errors=False)

    with kafka_errors(f"create {', '.join(missing)}"):
        created = with_retries(create, config.timeout_seconds)
        for topic in created["topics"]:
            # Replicas that start together race to create them.
            error = for_code(topic["error_code"])
            if error not in (NoError, TopicAlreadyExistsError):
                cause = topic.get("error_message") or error.__name__
                raise KafkaUnavailable(f"cannot create topic {topic['name']}: {cause}")
        admin.wait_for_topics(missing)
    return missing


def _describe(
    admin: KafkaAdminClient, names: Sequence[str], retry_seconds: float
) -> list[dict[str, Any]]:
    for name in names:
        if name in (".", "..") or not re.fullmatch(TOPIC_NAME, name):
            raise InputError(f"{name!r} is not a topic's name: Kafka allows A-Z a-z 0-9 . _ -")
    with kafka_errors("describe topics"):
        return list(with_retries(lambda: admin.describe_topics(list(names)), retry_seconds))


def mark_key(topic_id: str, partition: int) -> str:
    """The name under which the state records how far a partition has been learned from."""
    return f"{topic_id}:{partition}"


class ClusterView(NamedTuple):
    """The answers to one round of questions, which began at `asked_at` on the monotonic clock."""

    asked_at: float
    topic_ids: dict[str, str]
    first_offsets: dict[TopicPartition, int]
    end_offsets: dict[TopicPartition, int]
    offline: set[TopicPartition]  # watched partitions whose leader is missing or does not answer
    missing_rights: list[str]
    partitions: list[TopicPartition]  # these two are of all the topics, watched or not
    leaderless: set[TopicPartition]


class ClusterMonitor:
    """Asks the brokers about the daemon's topics once a second, and keeps the answers in `view`.

    A consumer says nothing about an outage, a partition without a leader or a topic that was
    created again: it just returns no records. The questions are asked on a thread of their own, so
    that a broker that hangs cannot hold up the loop.
    """

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._watched: Collection[TopicPartition] = ()
        self._unstarted: Collection[TopicPartition] = ()
        self._admin: KafkaAdminClient = None
        self._addresses: set[tuple[str, int]] = set()
        self._brokers_moved = self._closed = False
        self._wake = threading.Event()
        self._problem = ""
        self._answered_at = time.monotonic()
        self.view = ClusterView(0.0, {}, {}, {}, set(), [], [], set())
        self._refresh(retry_seconds=config.timeout_seconds)
        threading.Thread(target=self._run, name="kafka-monitor", daemon=True).start()

    @property
    def topic_ids(self) -> dict[str, str]:
        return self.view.topic_ids

    def watch(
        self, partitions: Collection[TopicPartition], unstarted: Collection[TopicPartition]
    ) -> None:
        """From now on get the end offsets of `partitions`, and the first offsets of `unstarted`."""
        self._watched, self._unstarted = set(partitions), set(unstarted)
        self._wake.set()

    def check(self) -> None:
        """Raise KafkaUnavailable if the daemon cannot work, or needs new clients to do so."""
        if time.monotonic() - self._answered_at > self._config.timeout_seconds + INTERVAL_SECONDS:
            raise KafkaUnavailable(self._problem or "Kafka does not answer")
        if self.view.missing_rights:
            raise KafkaUnavailable(f"the principal lacks {', '.join(self.view.missing_rights)}")
        if self._brokers_moved:
            self._brokers_moved = False
            raise KafkaUnavailable("all brokers have new addresses")

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def _run(self) -> None:
        while not self._closed:
            try:
                self._refresh()
            except Exception as error:  # `check` reports it; this thread must live on
                self._problem = str(error)
                self._disconnect()
            self._wake.wait(INTERVAL_SECONDS)
            self._wake.clear()
        self._disconnect()

    def _refresh(self, retry_seconds: float = 0) -> None:
        if self._admin is None:
            self._connect(retry_seconds)
        admin, topics = self._admin, self._config.topics
        asked_at, watched, unstarted = time.monotonic(), self._watched, self._unstarted
        metadata = describe_topics(admin, topics.consumed + topics.produced, retry_seconds)
        self._answered_at, self._problem = time.monotonic(), ""

        ends = list_offsets(admin, self._config, metadata.leaders, watched, OffsetSpec.LATEST)
        online = [partition for partition in unstarted if partition in ends]
        firsts = list_offsets(admin, self._config, metadata.leaders, online, OffsetSpec.EARLIEST)
        needed = dict.fromkeys(topics.consumed, "Read") | dict.fromkeys(topics.produced, "Write")
        missing_rights = [
            f"{right} on topic {name}"
            for name, right in needed.items()
            if name in metadata.rights and right.upper() not in metadata.rights[name]
        ]
        # During an upgrade to Kafka 2.8, some brokers give ids and others do not yet.
        ids = {name: id for name, id in metadata.ids.items() if id != name}
        ids = metadata.ids | self.view.topic_ids | ids
        offline = set(watched) - ends.keys()
        leaderless = set(metadata.partitions) - metadata.leaders.keys()
        self.view = ClusterView(
            asked_at, ids, firsts, ends, offline, missing_rights, metadata.partitions, leaderless
        )

    def _connect(self, retry_seconds: float) -> None:
        """Only a new client goes back to the bootstrap servers, so one follows every failure."""
        self._admin = connect_admin(self._config)
        with kafka_errors("list the brokers"):
            brokers = with_retries(self._admin.describe_cluster, retry_seconds)["brokers"]
        addresses = {(b["host"], b["port"]) for b in brokers if not b.get("is_fenced")}
        before, self._addresses = self._addresses, addresses
        if before and before.isdisjoint(self._addresses):
            self._brokers_moved = True

    def _disconnect(self) -> None:
        admin, self._admin = self._admin, None
        if admin is not None:
            admin.close()
