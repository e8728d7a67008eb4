"""The yardstick for benchmarks/speed.py: a loop that only parses, produces and commits.

It takes the daemon's config from the environment, and so uses the same clients and options.
Like the daemon, it overlaps acknowledgements with the next batch and commits without waiting.
"""

import time
from collections import deque

import msgspec
from kafka import OffsetAndMetadata

from knnstream_daemon.config.loader import load_config
from knnstream_daemon.kafka.clients import connect_consumer, connect_producer
from knnstream_daemon.kafka.consumer import POLL_MS
from knnstream_daemon.kafka.producing.producer import BATCHES_IN_FLIGHT
from knnstream_daemon.service.loop import UPKEEP_SECONDS


def main():
    config = load_config()
    kafka, batch_size = config.kafka, config.daemon.batch_size
    consumer = connect_consumer(kafka, group_id=kafka.group_id)
    consumer.subscribe([kafka.topics.input])
    consumer.partitions_for_topic(kafka.topics.input)  # so that one join is enough
    producer = connect_producer(kafka)
    pending, acknowledged, next_commit = deque(), {}, 0.0
    while True:
        for partition, records in consumer.poll(POLL_MS, batch_size).items():
            for record in records:
                answer = msgspec.json.encode({"id": msgspec.json.decode(record.value)["id"]})
                sent = producer.send(kafka.topics.output, answer, record.key, record.headers)
                pending.append((sent, partition, record.offset))
        while pending and (pending[0][0].is_done or len(pending) > BATCHES_IN_FLIGHT * batch_size):
            sent, partition, offset = pending.popleft()
            if not sent.succeeded():
                sent.get()
            acknowledged[partition] = offset + 1
        if acknowledged and time.monotonic() >= next_commit:
            offsets = {p: OffsetAndMetadata(at, "", -1) for p, at in acknowledged.items()}
            consumer.commit_async(offsets)
            acknowledged, next_commit = {}, time.monotonic() + UPKEEP_SECONDS


if __name__ == "__main__":
    main()
