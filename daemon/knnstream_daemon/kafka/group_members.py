"""Takes the partitions from daemons that an upgrade of the state has just put out of work."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from kafka import KafkaAdminClient
from kafka.admin import MemberToRemove
from kafka.errors import KafkaError

log = logging.getLogger("knnstream")


@contextmanager
def replacing_members(admin: KafkaAdminClient, group_id: str) -> Iterator[None]:
    """After the block, remove from the group those who were in it before the block.

    If Kafka refuses, they still leave by themselves, but only after a pause in the results.
    """
    members = []
    with _only_warning():
        members = admin.describe_groups([group_id])[group_id]["members"]
    yield
    with _only_warning():
        leaving = [MemberToRemove(each["member_id"], reason="upgrade") for each in members]
        admin.remove_group_members(group_id, leaving)


@contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        log.warning("the old replicas keep their partitions for a moment: %s", error)
