"""Looks topics up, and creates the missing ones."""

import re
from collections.abc import Sequence
from typing import Any

from kafka import KafkaAdminClient
from kafka.errors import (
    NoError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)

from knnstream.errors import InputError
from knnstream_daemon.config import TOPIC_NAME, KafkaConfig
from knnstream_daemon.kafka.clients import KafkaUnavailable, kafka_errors

_BROKER_DEFAULT = -1


def topic_ids(admin: KafkaAdminClient, names: Sequence[str]) -> dict[str, str]:
    """Return each topic's id, which differs once the topic is deleted and created again."""
    ids = {}
    for topic in _describe(admin, names):
        name, error = topic["name"], for_code(topic["error_code"])
        if error is UnknownTopicOrPartitionError:
            raise KafkaUnavailable(f"topic {name} does not exist")
        if error is not NoError:
            raise KafkaUnavailable(f"cannot describe topic {name}: {error.__name__}")
        # Brokers before 2.8 give topics no id.
        ids[name] = str(topic.get("topic_id") or name)
    return ids


def ensure_topics(admin: KafkaAdminClient, config: KafkaConfig, names: Sequence[str]) -> list[str]:
    """Create the topics that do not exist, and return their names."""
    missing = [
        topic["name"]
        for topic in _describe(admin, names)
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
    with kafka_errors(f"create {', '.join(missing)}"):
        created = admin.create_topics(dict.fromkeys(missing, layout), raise_errors=False)
        for topic in created["topics"]:
            # Replicas that start together race to create them.
            error = for_code(topic["error_code"])
            if error not in (NoError, TopicAlreadyExistsError):
                cause = topic.get("error_message") or error.__name__
                raise KafkaUnavailable(f"cannot create topic {topic['name']}: {cause}")
        admin.wait_for_topics(missing)
    return missing


def _describe(admin: KafkaAdminClient, names: Sequence[str]) -> list[dict[str, Any]]:
    for name in names:
        if name in (".", "..") or not re.fullmatch(TOPIC_NAME, name):
            raise InputError(f"{name!r} is not a topic's name: Kafka allows A-Z a-z 0-9 . _ -")
    with kafka_errors("describe topics"):
        return list(admin.describe_topics(list(names)))
