"""Looks up, creates and watches topics, with the leaders and offsets of their partitions."""

import re
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition
from kafka.errors import (
    KafkaError,
    NoError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownBrokerIdError,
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
)

T = TypeVar("T")
Offsets = dict[TopicPartition, int]

_BROKER_DEFAULT = -1
INTERVAL_SECONDS = 1.0  # between the monitor's rounds of questions


class TopicMetadata(NamedTuple):
    """What the brokers say about some topics."""

    # An id changes when its topic is created again. Brokers before 2.8 give none: then the name.
    ids: dict[str, str]
    partitions: list[TopicPartition]
    leaders: dict[TopicPartition, int]  # without the partitions that have none
    rights: dict[str, list[str]]  # such as "WRITE"; without the topics for which brokers do not say


class Cluster:
    """Asks the brokers about topics. It connects on first use, and again after `close`.

    A request that fails in passing, as at a broker that is down, is repeated for `patience` s.
    """

    def __init__(self, config: KafkaConfig) -> None:
        self.patience = config.timeout_seconds
        self._config = config
        self._client: KafkaAdminClient = None

    @property
    def admin(self) -> KafkaAdminClient:
        self._client = self._client or connect_admin(self._config)
        return self._client

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close()

    def describe(self, names: Sequence[str]) -> TopicMetadata:
        """Raises KafkaUnavailable if one of the topics is missing."""
        metadata = TopicMetadata({}, [], {}, {})
        for topic in self._describe(names):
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

    def offsets(
        self, metadata: TopicMetadata, partitions: Collection[TopicPartition], at: int
    ) -> Offsets:
        """The offsets at an `OffsetSpec` or a time in ms, or -1 where no record is that late.

        Partitions whose leader is missing or does not answer are left out.
        """
        isolation = self._config.consumer_options.get("isolation_level", ISOLATION)
        offsets: Offsets = {}
        for leader in set(metadata.leaders.values()):
            if led := {p: at for p in partitions if metadata.leaders.get(p) == leader}:
                with suppress(KafkaError):
                    found = self.admin.list_partition_offsets(led, isolation, timeout_ms=1)
                    offsets |= {partition: answer.offset for partition, answer in found.items()}
        return offsets

    def held(
        self, metadata: TopicMetadata, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, range]:
        """The offsets that each partition holds now, if it has a leader that answers."""
        firsts = self.offsets(metadata, partitions, OffsetSpec.EARLIEST)
        ends = self.offsets(metadata, firsts, OffsetSpec.LATEST)
        return {each: range(firsts[each], ends[each]) for each in partitions if each in ends}

    def addresses(self) -> set[tuple[str, int]]:
        brokers = self._ask("list the brokers", self.admin.describe_cluster)["brokers"]
        return {(each["host"], each["port"]) for each in brokers if not each.get("is_fenced")}

    def group_has_read(self) -> bool:
        group, consumed = self._config.group_id, self._config.topics.consumed
        offsets = self._ask(
            f"read the offsets of group {group}", lambda: self.admin.list_group_offsets(group)
        )
        return any(p.topic in consumed and at.offset > 0 for p, at in offsets[group].items())

    def create_missing(self, names: Sequence[str]) -> list[str]:
        """Create the topics that do not exist, and return their names."""
        unknown, new = UnknownTopicOrPartitionError.errno, self._config.new_topics
        missing = [each["name"] for each in self._describe(names) if each["error_code"] == unknown]
        if missing and not new.create:
            raise KafkaUnavailable(
                f"topic {missing[0]} does not exist, and kafka.new_topics.create is false"
            )

        def create() -> None:
            forget_controller(self.admin)
            copies = new.replication_factor or _BROKER_DEFAULT
            layout = {"num_partitions": new.partitions, "replication_factor": copies}
            created = self.admin.create_topics(dict.fromkeys(missing, layout), raise_errors=False)
            for topic in created["topics"]:
                # Replicas that start together race to create them.
                error = for_code(topic["error_code"])
                if error not in (NoError, TopicAlreadyExistsError):
                    cause = topic.get("error_message") or error.__name__
                    raise KafkaUnavailable(f"cannot create topic {topic['name']}: {cause}")
            self.admin.wait_for_topics(missing)

        if missing:
            self._ask(f"create {', '.join(missing)}", create)
        return missing

    def _describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        for name in names:
            if name in (".", "..") or not re.fullmatch(TOPIC_NAME, name):
                raise InputError(f"{name!r} is not a topic's name: Kafka allows A-Z a-z 0-9 . _ -")
        return self._ask("describe topics", lambda: list(self.admin.describe_topics(list(names))))

    def _ask(self, what: str, request: Callable[[], T]) -> T:
        deadline = time.monotonic() + self.patience
        while True:
            try:
                return request()
            except KafkaError as error:
                is_passing = error.retriable or isinstance(error, UnknownBrokerIdError)
                if not is_passing or time.monotonic() > deadline:
                    raise KafkaUnavailable(f"cannot {what}: {error}") from None
                time.sleep(0.2)


def partition_name(partition: TopicPartition) -> str:
    return f"{partition.topic}:{partition.partition}"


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
        self._cluster = Cluster(config)
        self._addresses = self._cluster.addresses()
        self._brokers_moved = self._closed = False
        self._wake = threading.Event()
        self._problem = ""
        self._answered_at = time.monotonic()
        self.view = ClusterView(0.0, {}, {}, {}, set(), [], [], set())
        self._refresh()
        self._cluster.patience = 0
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
                if self._problem:
                    before, self._addresses = self._addresses, self._cluster.addresses()
                    self._brokers_moved |= bool(before) and before.isdisjoint(self._addresses)
                self._refresh()
            except Exception as error:  # `check` reports it; this thread must live on
                self._problem = str(error) or type(error).__name__
                self._cluster.close()  # Only a new client goes back to the bootstrap servers.
            self._wake.wait(INTERVAL_SECONDS)
            self._wake.clear()
        self._cluster.close()

    def _refresh(self) -> None:
        cluster, topics = self._cluster, self._config.topics
        asked_at, watched, unstarted = time.monotonic(), self._watched, self._unstarted
        metadata = cluster.describe(topics.consumed + topics.produced)
        self._answered_at, self._problem = time.monotonic(), ""

        ends = cluster.offsets(metadata, watched, OffsetSpec.LATEST)
        firsts = cluster.offsets(metadata, ends.keys() & unstarted, OffsetSpec.EARLIEST)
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
