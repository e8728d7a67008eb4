"""Brings the daemon up. Until its loop runs, any failure ends the process with one line."""

import logging
import signal
from contextlib import closing, nullcontext
from importlib.metadata import version

from kafka import KafkaAdminClient

from knnstream.errors import StateMissing
from knnstream.meaning import load_encoder
from knnstream.model.model import warm_up
from knnstream_daemon.config.schema import Config, KafkaConfig
from knnstream_daemon.kafka.clients import (
    connect_admin,
    consumer_options,
    kafka_errors,
    producer_options,
    with_retries,
)
from knnstream_daemon.kafka.consumer import replacing_members
from knnstream_daemon.kafka.parsing import make_decoder
from knnstream_daemon.kafka.topics import ClusterMonitor, ensure_topics
from knnstream_daemon.monitoring.health import Health, serving
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.operations.opening import open_or_create
from knnstream_daemon.operations.pacing import collect_seldom
from knnstream_daemon.operations.rebuilding import Rebuilder
from knnstream_daemon.operations.snapshotter import Snapshotter
from knnstream_daemon.service.loop import Daemon
from knnstream_daemon.service.routing import check_routes
from knnstream_daemon.service.teacher import open_endpoint
from knnstream_daemon.stores import Store, open_store

log = logging.getLogger("knnstream")


def run_daemon(config: Config, start_empty: bool) -> None:
    """Run until SIGTERM or SIGINT."""
    # These refuse a wrong option now, rather than when its client is first needed.
    consumer_options(config.kafka)
    producer_options(config.kafka)
    make_decoder(config.messages)
    if config.teacher.url:
        open_endpoint(config)
    health = Health(config.daemon.stall_seconds)
    metrics = Metrics(health, config.metrics.max_labels)
    with (
        serving(config.metrics, metrics.registry, health) as port,
        open_store(config.state) as store,
    ):
        store.check_keeps_data()
        if (wanted := config.model_settings()).encoder and not store.exists():
            load_encoder(wanted.encoder, wanted.encoder_prompt)  # before any topic is created
        with closing(connect_admin(config.kafka)) as admin:
            if not start_empty:
                refuse_lost_state(store, admin, config.kafka)
            topics = config.kafka.topics
            created = ensure_topics(admin, config.kafka, topics.consumed + topics.produced)
        log.info(
            "starting",
            extra={
                "version": version("knnstream"),
                "state": store.name,
                "group": config.kafka.group_id,
                "created_topics": created,
                "metrics_port": port,
            },
        )
        warm_up()
        replica = open_or_create(store, config, reseed=True)
        check_routes(topics, replica.model)
        snapshotter = Snapshotter(store, replica, config.state)
        with closing(Rebuilder(store, replica)) as rebuilder:
            metrics.follow(replica, snapshotter, rebuilder)
            _ensure_index(rebuilder, store, config.kafka)
            with closing(ClusterMonitor(config.kafka)) as monitor:
                _run(Daemon(config, store, replica, snapshotter, rebuilder, monitor, metrics))


def refuse_lost_state(store: Store, admin: KafkaAdminClient, config: KafkaConfig) -> None:
    if store.exists():
        return
    # Asked again, because a replica that started with us may have made one and committed since.
    if _has_offsets(admin, config) and not store.exists():
        raise StateMissing(
            f"there is no state at {store.name}, yet group {config.group_id} has read messages: "
            "restore a backup, use a new kafka.group_id to learn from the start, "
            "or pass --start-empty"
        )


def _has_offsets(admin: KafkaAdminClient, config: KafkaConfig) -> bool:
    group = config.group_id
    with kafka_errors(f"read the offsets of group {group}"):
        # A new cluster has no coordinator until it has been asked for one.
        offsets = with_retries(lambda: admin.list_group_offsets(group), config.timeout_seconds)
    return any(
        p.topic in config.topics.consumed and at.offset > 0 for p, at in offsets[group].items()
    )


def _ensure_index(rebuilder: Rebuilder, store: Store, config: KafkaConfig) -> None:
    """Build it before joining the group, so that the other members go on meanwhile."""
    with replacing_members(config) if store.has_earlier_format() else nullcontext():
        rebuilder.ensure_index()


def _run(daemon: Daemon) -> None:
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: daemon.stop())
    collect_seldom()
    daemon.run()
