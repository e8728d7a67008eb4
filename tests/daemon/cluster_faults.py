"""The fault test on three brokers with replication 3, and a Redis with a standby.

People correct labels over HTTP meanwhile, often ahead of older labels that still wait in Kafka.

It is too heavy for `make test`. `make cluster-faults SEED=7` runs its long form.
"""

import time
import uuid

import pytest

from tests.conftest import needing_programs
from tests.daemon.deployment import Deployment
from tests.daemon.faults import KINDS, MESSAGES_PER_FAULT, Faults
from tests.servers import wait_until
from tests.servers.kafka_cluster import KafkaCluster
from tests.servers.proxy import Proxy
from tests.servers.web import served

LONG_FORM_ROUNDS = 3
CORRECTIONS_PER_FAULT = 5  # of each kind
# In place of the short ones that other tests use.
DEFAULT_TIMEOUTS = {
    "kafka__consumer_options__session_timeout_ms": 15_000,
    "kafka__consumer_options__heartbeat_interval_ms": 1000,
}


class ClusterFaults(Faults):
    def __init__(self, deployment, redis, standby, proxy, seed, feedback):
        super().__init__(deployment, redis, proxy, seed, feedback)
        self.cluster, self.standby = deployment.kafka, standby
        standby.client().replicaof("127.0.0.1", redis.port)

    def start_replicas(self, **settings):
        daemons = super().start_replicas(**settings)
        super().send()
        self.wait_for_commits()
        self.unlabelled = self.stream.set_aside(1000)
        server = served(self.proxy.url, **self.deployment.settings)
        self.api = self.deployment.enter_context(server).api
        return daemons

    def send(self, count=MESSAGES_PER_FAULT):
        super().send(count)
        for _ in range(CORRECTIONS_PER_FAULT):
            self.correct(self.stream.correction())
            self.correct(self.stream.correction(self.unlabelled.pop()))

    def correct(self, message):
        """Like any client, it tries again while the server says that it cannot serve."""
        key = {"Idempotency-Key": uuid.uuid4().hex}

        def is_answered():
            answer = self.api.post("/v1/messages", json=message, headers=key)
            assert answer.is_success or answer.status_code == 503, answer.text
            return answer.is_success

        wait_until(is_answered, "a correction to be taken")

    def produce(self, messages):
        """A leader change can hold a message up in its producer, where no replica can see it."""
        super().produce([each for each in messages if not each[1].startswith(b"label of")])
        super().produce([each for each in messages if each[1].startswith(b"label of")])

    def kill_a_leader(self):
        topic = self.random.choice([self.deployment.input, self.deployment.output])
        self._without_the_leader_of(topic, lambda broker: broker.kill())

    def kill_the_group_coordinator(self):
        self._without_the_leader_of("__consumer_offsets", lambda broker: broker.kill())

    def stop_a_leader_cleanly(self):
        self._without_the_leader_of(self.deployment.output, lambda broker: broker.terminate())

    def freeze_a_leader(self):
        self._without_the_leader_of(self.deployment.output, lambda broker: broker.pause())

    def fail_redis_over(self):
        """The standby is promoted without the last writes, and the old primary turns read-only."""
        old, new = self.redis.client(), self.standby.client()
        wait_until(lambda: new.info()["master_link_status"] == "up", "the standby to connect")
        written = old.info()["master_repl_offset"]  # Only Kafka can replay lost writes.
        wait_until(lambda: new.info()["slave_repl_offset"] >= written, "the corrections' copy")
        new.replicaof("NO", "ONE")
        committed = self.deployment.committed()
        self.produce(self.stream.take(MESSAGES_PER_FAULT))
        wait_until(lambda: self.deployment.committed() > committed, "a commit to outlive them")
        self.proxy.target = ("127.0.0.1", self.standby.port)  # Open connections stay as they are.
        old.replicaof(*self.proxy.target)
        self.redis, self.standby = self.standby, self.redis
        self.send()

    def _without_the_leader_of(self, topic, stop):
        """All messages must get through while the broker is away."""
        self.cluster.wait_until_in_sync()
        leaders = self.cluster.leaders(topic)
        broker = self.cluster.brokers[leaders[self.random.choice(sorted(leaders))]]
        self.send()
        stop(broker)
        began = time.monotonic()
        self.send()
        self.wait_for_commits()
        print(f"  all was committed {time.monotonic() - began:.0f} s later", flush=True)
        if broker.running:
            broker.resume()
        else:
            broker.launch()
            broker.wait_until_started()
        self.cluster.close_clients()


LEADER_CHANGES = [
    ClusterFaults.kill_a_leader,
    ClusterFaults.kill_the_group_coordinator,
    ClusterFaults.stop_a_leader_cleanly,
    ClusterFaults.freeze_a_leader,
]
MIXED = [
    *(kind for kind in KINDS if kind is not Faults.restart_the_broker),
    ClusterFaults.kill_a_leader,
    ClusterFaults.kill_the_group_coordinator,
    ClusterFaults.fail_redis_over,
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with needing_programs(), KafkaCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def faults(cluster, start_redis, compiled_kernels, unique_name, tmp_path, request):
    redis, standby = (start_redis("--repl-diskless-sync-delay", 0) for _ in range(2))
    seed = request.config.getoption("--long-faults") or 0
    with Proxy(redis) as proxy, Deployment(cluster, proxy.url, unique_name, tmp_path) as deployment:
        yield ClusterFaults(deployment, redis, standby, proxy, seed, feedback=None)


def test_default_timeouts_ride_out_leader_changes(faults):
    daemons = faults.start_replicas(**DEFAULT_TIMEOUTS)
    faults.run(LEADER_CHANGES, overlapping=False)
    assert [daemon.logged("not ready") for daemon in daemons] == [[], [], []]
    faults.stop_and_check()


def test_nothing_is_lost_or_learned_twice(faults, request):
    is_long = request.config.getoption("--long-faults") is not None
    faults.start_replicas()
    short_form = [ClusterFaults.kill_a_leader, ClusterFaults.fail_redis_over]
    faults.run(MIXED * LONG_FORM_ROUNDS if is_long else short_form, overlapping=is_long)
    faults.stop_and_check()
