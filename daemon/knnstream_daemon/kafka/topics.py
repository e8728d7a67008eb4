"""Looks up topics, their partitions' leaders and offsets, and creates the missing topics."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, TopicPartition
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
from knnstream_daemon.kafka.clients import KafkaUnavailable, kafka_errors, with_retries

_BROKER_DEFAULT = -1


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
    isolation: str,
    leaders: Mapping[TopicPartition, int],
    partitions: Iterable[TopicPartition],
    at: int,
) -> dict[TopicPartition, int]:
    """The offsets at an `OffsetSpec` or a time in ms, or -1 where no record is that late.

    Partitions whose leader is missing or does not answer are left out.
    """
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
