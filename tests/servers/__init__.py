"""Real Apache Kafka and Redis servers on loopback, for tests, benchmarks and `make stack`."""

from tests.servers.daemon import Daemon
from tests.servers.kafka_server import KafkaServer
from tests.servers.ports import free_port
from tests.servers.process import PATIENCE, MissingProgram, wait_until
from tests.servers.redis_server import RedisServer

__all__ = [
    "PATIENCE",
    "Daemon",
    "KafkaServer",
    "MissingProgram",
    "RedisServer",
    "free_port",
    "wait_until",
]
