"""Three replicas on six partitions, with one thing after another failing under load.

`make faults SEED=7` runs the long form, in which faults also overlap.
"""

import pytest

from tests.daemon.faults import KINDS, SHORT_FORM_MESSAGES, Faults
from tests.servers.proxy import Proxy

LONG_FORM_ROUNDS = 6
# The other short forms take only the faults that make a replica read again.
REREADING_KINDS = [Faults.kill_a_replica, Faults.lose_the_last_redis_writes]


@pytest.mark.parametrize("labels_on", ["input", "feedback", "input, for two questions"])
def test_nothing_is_lost_or_learned_twice(deployment, own_redis, request, labels_on):
    feedback = f"{deployment.name}.feedback" if labels_on == "feedback" else None
    long_seed = request.config.getoption("--long-faults")
    with Proxy(own_redis) as proxy:
        faults = Faults(deployment, own_redis, proxy, long_seed or 0, feedback, "two" in labels_on)
        faults.start_replicas()
        if long_seed is None:
            faults.load = SHORT_FORM_MESSAGES
            faults.run(KINDS if labels_on == "input" else REREADING_KINDS, overlapping=False)
        else:
            faults.run(KINDS * LONG_FORM_ROUNDS, overlapping=True)
        faults.stop_and_check()
