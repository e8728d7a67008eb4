"""Takes the partitions from daemons that an upgrade of the state has just put out of work."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

from kafka.admin import MemberToRemove
from kafka.errors import KafkaError

from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.kafka.clients import connect_admin

log = logging.getLogger("knnstream")


@contextmanager
def replacing_members(config: KafkaConfig) -> Iterator[None]:
    """After the block, remove from the group those who were in it before the block.

    If Kafka refuses, they still leave by themselves, but only after a pause in the results.
    """
    group, members = config.group_id, []
    with closing(connect_admin(config)) as admin:
        with _only_warning():
            members = admin.describe_groups([group])[group]["members"]
        yield
        with _only_warning():
            admin.remove_group_members(group, [MemberToRemove(m["member_id"]) for m in members])


@contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        log.warning("the old replicas keep their partitions for a moment: %s", error)
