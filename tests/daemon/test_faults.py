"""Three replicas on six partitions, with one thing after another failing under load.

`make faults SEED=7` runs the long form, in which faults also overlap.
"""

import json
import random
import time

import pytest

from tests.daemon.mixed_stream import MixedStream
from tests.servers import wait_until
from tests.servers.proxy import Proxy

MESSAGES_PER_FAULT = 4000
LONG_FORM_ROUNDS = 6


class Faults:
    """Each method sends messages, and breaks something while they are being processed."""

    def __init__(self, deployment, redis, proxy, seed, feedback):
        self.deployment, self.redis, self.proxy = deployment, redis, proxy
        self.random = random.Random(seed)
        self.stream = MixedStream(random.Random(seed), has_feedback=bool(feedback))
        self.feedback = feedback

    def send(self, count=MESSAGES_PER_FAULT):
        producer, topics = self.deployment.kafka.producer, [self.deployment.input, self.feedback]
        messages = self.stream.take(count)
        for sent in [producer.send(topics[which], value, key) for which, key, value in messages]:
            sent.get(60)
        time.sleep(self.random.uniform(0, 0.1))

    def wait_for_commits(self):
        stream = self.stream
        self.deployment.wait_for_commit(stream.sent - stream.sent_as_feedback, seconds=180)
        if self.feedback:
            self.deployment.wait_for_commit(stream.sent_as_feedback, self.feedback, seconds=180)

    def kill_a_replica(self):
        self.send()
        daemon = self.random.choice(self.deployment.daemons)
        daemon.kill()
        daemon.start()

    def freeze_a_replica_past_its_session(self):
        self.send()
        daemon = self.random.choice(self.deployment.daemons)
        daemon.pause()
        time.sleep(5)
        daemon.resume()

    def lose_the_last_redis_writes(self):
        on_disk, committed = self.redis.bytes_written(), self.deployment.committed()
        self.send()
        wait_until(lambda: self.deployment.committed() > committed, "a commit to outlive them")
        self.redis.crash(on_disk)

    def restart_the_broker(self):
        self.send()
        self.deployment.kafka.kill()
        self.deployment.kafka.start()

    def drop_redis_replies(self):
        self.proxy.drop_replies(b"learn", 5)
        self.send()
        wait_until(lambda: self.proxy.drops_left <= 0, "the replies to be dropped")


KINDS = [
    Faults.kill_a_replica,
    Faults.freeze_a_replica_past_its_session,
    Faults.lose_the_last_redis_writes,
    Faults.restart_the_broker,
    Faults.drop_redis_replies,
]


# The short form with a feedback topic takes only the faults that make a replica read again.
KINDS_WITH_FEEDBACK = [Faults.kill_a_replica, Faults.lose_the_last_redis_writes]


@pytest.mark.parametrize("labels_on", ["input", "feedback"])
def test_nothing_is_lost_or_learned_twice(deployment, own_redis, request, labels_on):
    feedback = f"{deployment.name}.feedback" if labels_on == "feedback" else None
    long_seed = request.config.getoption("--long-faults")
    with Proxy(own_redis) as proxy:
        faults = Faults(deployment, own_redis, proxy, long_seed or 0, feedback)
        daemons = deployment.start_replicas(
            3,
            partitions=6,
            state__url=proxy.url,
            state__snapshot_events=1000,
            daemon__batch_size=100,
            **{"kafka__topics__feedback": feedback} if feedback else {},
        )
        short_plan = [*(KINDS_WITH_FEEDBACK if feedback else KINDS)]
        plan = short_plan if long_seed is None else KINDS * LONG_FORM_ROUNDS
        faults.random.shuffle(plan)
        for fault in plan:
            print(f"{fault.__name__} after {faults.stream.sent} messages", flush=True)
            fault(faults)
            if long_seed is None or faults.random.random() < 0.5:
                faults.wait_for_commits()

        stream = faults.stream
        faults.wait_for_commits()
        wait_until(lambda: marks_have_reached(deployment, stream.sent), "lost writes to be redone")
        for daemon in daemons:
            daemon.wait_until_ready()
        deployment.stop_and_compare_digests()

    model, results = deployment.replica().model, deployment.kafka.read(deployment.output)
    assert {json.loads(record.value)["id"] for record in results} == stream.tagged_ids
    assert {id: example.labels[0] for id, example in model.examples.items()} == stream.labels
    assert all(example.text == stream.texts[id] for id, example in model.examples.items())
    assert model.version == stream.teachings
    assert model.counts().discovered > 0
    letters = deployment.kafka.read(deployment.dead_letter)
    assert len({letter.key for letter in letters if letter.key[:1] == b"g"}) == stream.garbage
    assert not [letter.key for letter in letters if letter.key.startswith(b"label of")]
    sources = {tuple(json.loads(record.value)["source"].values()) for record in results}
    print(f"{len(sources)} results, and {len(results) - len(sources)} repeats")


def marks_have_reached(deployment, total):
    return sum(mark.observed for mark in deployment.replica().marks.values()) == total
