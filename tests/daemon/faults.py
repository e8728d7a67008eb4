"""Breaks one thing after another while replicas work through a stream, and checks the outcome."""

import json
import random
import time

from tests.daemon.deployment import SHORT_SESSION
from tests.daemon.mixed_stream import MixedStream
from tests.servers import PATIENCE, wait_until

MESSAGES_PER_FAULT = 4000
SHORT_FORM_MESSAGES = 1500  # Enough that the replicas are still at work when a fault strikes.


class Faults:
    """Each fault sends messages, and breaks something while they are being processed."""

    def __init__(self, deployment, redis, proxy, seed, feedback, moods=False):
        self.deployment, self.redis, self.proxy = deployment, redis, proxy
        self.random = random.Random(seed)
        self.stream = MixedStream(random.Random(seed), bool(feedback), moods)
        self.feedback, self.moods = feedback, moods
        self.load = MESSAGES_PER_FAULT

    def start_replicas(self, **settings):
        if self.feedback:
            settings["kafka__topics__feedback"] = self.feedback
        if self.moods:
            settings["model__questions__mood__closed"] = "true"
        return self.deployment.start_replicas(
            3,
            partitions=6,
            state__url=self.proxy.url,
            state__snapshot_events=1000,
            daemon__batch_size=100,
            **SHORT_SESSION | settings,
        )

    def run(self, faults, overlapping):
        """In a random order. If `overlapping`, half begin before the one before is overcome."""
        for fault in self.random.sample(faults, len(faults)):
            print(f"{fault.__name__} after {self.stream.sent} messages", flush=True)
            fault(self)
            if not overlapping or self.random.random() < 0.5:
                self.wait_for_commits()

    def stop_and_check(self):
        """Every id has a result, every example was learned once, and all digests agree."""
        deployment, stream = self.deployment, self.stream
        self.wait_for_commits()
        wait_until(lambda: marks_have_reached(deployment, stream.sent), "lost writes to be redone")
        for daemon in deployment.daemons:
            daemon.wait_until_ready()
        deployment.stop_and_compare_digests()

        model, results = deployment.replica().model, deployment.kafka.read(deployment.output)
        assert {json.loads(record.value)["id"] for record in results} == stream.tagged_ids
        assert {id: example.labels[0] for id, example in model.examples.items()} == stream.labels
        assert all(example.text == stream.texts[id] for id, example in model.examples.items())
        # The version counts the changes to both questions, and a forget changes each.
        version = model.version - stream.moods_given - self.moods * stream.forgets
        assert stream.teachings - stream.overtaken <= version <= stream.teachings
        if self.moods:
            mood = model.of("mood")
            assert {id: example.labels[0] for id, example in mood.examples.items()} == stream.moods
            assert 0 <= stream.moods_given + stream.forgets - mood.version <= stream.moods_overtaken
        assert model.counts().discovered > 0
        letters = deployment.kafka.read(deployment.dead_letter)
        assert len({letter.key for letter in letters if letter.key[:1] == b"g"}) == stream.garbage
        assert not [letter.key for letter in letters if letter.key.startswith(b"label of")]
        sources = {tuple(json.loads(record.value)["source"].values()) for record in results}
        print(f"{len(sources)} results, and {len(results) - len(sources)} repeats")
        print(f"{stream.teachings - version} labels were overtaken by a correction")

    def send(self, count=None):
        self.produce(self.stream.take(count or self.load))
        time.sleep(self.random.uniform(0, 0.1))

    def produce(self, messages):
        producer, topics = self.deployment.kafka.producer, [self.deployment.input, self.feedback]

        def send(which, key, value):
            # Across partitions only the time says which of two labels is the later.
            at = int(1000 * time.time()) + key.startswith(b"label of")
            return producer.send(topics[which], value, key, timestamp_ms=at)

        for sent in [send(*each) for each in messages]:
            sent.get(PATIENCE)

    def wait_for_commits(self):
        stream = self.stream
        self.deployment.wait_for_commit(stream.sent - stream.sent_as_feedback)
        if self.feedback:
            self.deployment.wait_for_commit(stream.sent_as_feedback, self.feedback)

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
        self.produce(self.stream.take(self.load))  # Only Kafka can replay lost writes.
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


def marks_have_reached(deployment, total):
    return sum(mark.observed for mark in deployment.replica().marks.values()) == total
