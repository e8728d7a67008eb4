"""`make stack`: Kafka, Redis and the daemon on loopback, for trying things by hand."""

import os
import signal
import socket
import sys
import tempfile
from pathlib import Path

from kafka import KafkaConsumer

from knnstream.sample import SAMPLE_STREAM
from knnstream_daemon.cli.terminal import printable
from knnstream_daemon.config.schema import Config
from tests.servers import Daemon, KafkaServer, MissingProgram, RedisServer, free_port
from tests.servers.process import CACHE

CONFIG_FILE = CACHE / "stack.yaml"
CONFIG = """\
kafka:
  bootstrap_servers: {kafka}
state:
  url: {redis}
"""
WELCOME = """
Kafka    {kafka}
Redis    {redis}
Metrics  {metrics}/metrics
Log      {log}

In another terminal, try:

  .venv/bin/knnstream send {sample} -c .cache/stack.yaml
  .venv/bin/knnstream categories list -c .cache/stack.yaml

Results appear below. Ctrl-C stops everything and discards the data.
"""


def usual_or_free(port):
    """On the usual ports, commands need no config."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return free_port()
    return port


def show_records(kafka, daemon):
    topics = Config().kafka.topics
    consumer = KafkaConsumer(
        *topics.produced, bootstrap_servers=kafka.address, auto_offset_reset="earliest"
    )
    while daemon.running:
        for records in consumer.poll(500).values():
            for record in records:
                print(describe(record, topics), flush=True)
    sys.exit(f"The daemon has stopped:\n{daemon.log[-2000:]}")


def describe(record, topics):
    if record.topic == topics.dead_letter:
        return printable(f"dead letter: {dict(record.headers)['knnstream.error'].decode()}")
    return printable(record.value.decode())


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    print("Starting Kafka, Redis and the daemon ...", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="knnstream-") as folder,
        RedisServer(Path(folder, "redis"), port=usual_or_free(6379)) as redis,
        KafkaServer(Path(folder, "kafka"), port=usual_or_free(9092)) as kafka,
    ):
        addresses = {"kafka": kafka.address, "redis": redis.url}
        CONFIG_FILE.write_text(CONFIG.format(**addresses))
        port = usual_or_free(Config().metrics.port)
        with Daemon(Path(folder, "daemon"), "-c", CONFIG_FILE, metrics__port=port) as daemon:
            sample = os.path.relpath(SAMPLE_STREAM)
            welcome = {"metrics": daemon.url, "log": daemon.log_file, "sample": sample}
            print(WELCOME.format(**addresses, **welcome), flush=True)
            show_records(kafka, daemon)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print("\nStopped.")
    except MissingProgram as missing:
        sys.exit(str(missing))
