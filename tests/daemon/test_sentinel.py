"""Replicas under load while real sentinels fail Redis over.

`make sentinel-faults SEED=7` runs the long form.
"""

from tests.conftest import needing_programs
from tests.daemon.faults import Faults
from tests.servers import wait_until
from tests.servers.sentinel import NAME, SentinelGroup

LONG_FORM_ROUNDS = 2


class SentinelFaults(Faults):
    def __init__(self, deployment, group, seed):
        super().__init__(deployment, None, None, seed, feedback=None)
        self.group = group

    def kill_the_primary_ahead_of_its_replica(self):
        """What Kafka has committed last is on the dead primary alone."""
        old = self.group.wait_until_it_can_fail_over()
        replica = self.group.other_than(old).client()
        replica.config_set("masteruser", "nobody", "masterauth", "wrong")
        replica.client_kill_filter(_type="master")
        committed = self.deployment.committed()
        self.send()
        wait_until(lambda: self.deployment.committed() > committed, "a commit to outlive it")
        assert old.client().info()["master_repl_offset"] > replica.info()["slave_repl_offset"]
        old.kill()
        self.send(1000)
        self.group.wait_for_failover(old)
        replica.config_set("masteruser", "", "masterauth", "")
        old.start()  # It comes back as a second primary, until the sentinels demote it.

    def freeze_the_primary(self):
        old = self.group.wait_until_it_can_fail_over()
        self.send()
        old.pause()
        self.group.wait_for_failover(old)
        self.send()
        old.resume()

    def fail_over_by_hand(self):
        old = self.group.wait_until_it_can_fail_over()
        self.send()
        self.group.sentinels[-1].client().sentinel_failover(NAME)
        self.send()
        self.group.wait_for_failover(old)
        self.send()

    def kill_a_sentinel_and_the_primary(self):
        old, sentinel = self.group.wait_until_it_can_fail_over(), self.group.sentinels[0]
        self.send()
        sentinel.kill()
        old.kill()
        self.group.wait_for_failover(old)
        self.send()
        old.start()
        sentinel.start()


KINDS = [
    SentinelFaults.kill_the_primary_ahead_of_its_replica,
    SentinelFaults.freeze_the_primary,
    SentinelFaults.fail_over_by_hand,
    SentinelFaults.kill_a_sentinel_and_the_primary,
]


def test_a_failover_loses_nothing_that_kafka_holds(deployment, tmp_path, request):
    seed = request.config.getoption("--long-faults")
    with needing_programs(), SentinelGroup(tmp_path / "redis") as group:
        deployment.state_url = group.start().url
        faults = SentinelFaults(deployment, group, seed or 0)
        deployment.start_replicas(
            2, partitions=4, state__snapshot_events=1000, daemon__batch_size=100
        )
        faults.send(500)
        faults.wait_for_commits()
        faults.run(KINDS[:1] if seed is None else KINDS * LONG_FORM_ROUNDS, overlapping=False)
        faults.stop_and_check()
