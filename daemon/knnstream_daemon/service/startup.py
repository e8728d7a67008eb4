"""Brings the daemon up. Until its loop runs, any failure ends the process with one line."""

import logging
import signal
from contextlib import closing
from importlib.metadata import version

from knnstream.errors import StateMissing
from knnstream.meaning import load_encoder
from knnstream.model.model import warm_up
from knnstream_daemon.config.schema import Config, KafkaConfig
from knnstream_daemon.kafka.clients import (
    consumer_options,
    producer_options,
)
from knnstream_daemon.kafka.parsing import make_decoder
from knnstream_daemon.kafka.topics import Cluster, ClusterMonitor
from knnstream_daemon.monitoring.health import Health, serving
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.operations.opening import open_or_create
from knnstream_daemon.operations.pacing import collect_seldom
from knnstream_daemon.service.loop import Daemon
from knnstream_daemon.service.routing import check_routes
from knnstream_daemon.service.teacher import open_endpoint
from knnstream_daemon.service.upkeep import Upkeep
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
        with closing(Cluster(config.kafka)) as cluster:
            if not start_empty:
                refuse_lost_state(store, cluster, config.kafka)
            topics = config.kafka.topics
            created = cluster.create_missing(topics.consumed + topics.produced)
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
        # An index is built before joining the group, so that the other members go on meanwhile.
        upkeep = Upkeep(config, store, replica, metrics)
        with closing(ClusterMonitor(config.kafka)) as monitor:
            daemon = Daemon(config, store, replica, upkeep, monitor, metrics)
            for stop in (signal.SIGTERM, signal.SIGINT):
                signal.signal(stop, lambda *_: daemon.stop())
            collect_seldom()
            daemon.run()


def refuse_lost_state(store: Store, cluster: Cluster, config: KafkaConfig) -> None:
    # Asked twice, because a replica that started with us may have made one and committed since.
    if not store.exists() and cluster.group_has_read() and not store.exists():
        raise StateMissing(
            f"there is no state at {store.name}, yet group {config.group_id} has read messages: "
            "restore a backup, use a new kafka.group_id to learn from the start, "
            "or pass --start-empty"
        )
