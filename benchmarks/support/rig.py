"""Daemons with a model of weibo-hot-stream, on real Kafka and Redis, and the means to load them.

The messages are test rows under fresh ids, keyed by id, on topics of six partitions.
"""

import argparse
import itertools
import tempfile
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from kafka import KafkaConsumer, TopicPartition

from benchmarks.support.corpora import Data, taught
from benchmarks.support.encodings import as_json
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores import open_store
from tests.servers import Daemon, KafkaServer, RedisServer

PARTITIONS = 6
BACKLOG = 20_000
RATE = 1000
MESSAGES_A_TICK = 4  # one request a message would take the broker a core of its own
STEADY_SECONDS = 10  # longer than a snapshot takes


def option_parser(doc, repeats):
    parser = argparse.ArgumentParser(description=doc.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--examples", type=int, help="learn only the last so many")
    parser.add_argument("--repeats", type=int, default=repeats)
    return parser


class Rig(ExitStack):
    """Leaving it stops the servers and all that it launched."""

    def __init__(self, data_folder, examples=None):
        super().__init__()
        train, self._test = Data(data_folder, dev=False).split("weibo-hot-stream")
        self.train = train[-(examples or 0) :]

    @cached_property
    def _model(self):
        return taught(self.train).model

    def __enter__(self):
        with ExitStack() as started:
            self._folder = Path(started.enter_context(tempfile.TemporaryDirectory()))
            self.redis = started.enter_context(RedisServer(self._folder / "redis"))
            self.kafka = started.enter_context(KafkaServer(self._folder / "kafka"))
            self.push(started.pop_all())
        return self

    def store_model(self, name):
        with open_store(StateConfig(url=self.redis.url, prefix=name)) as store:
            store.create(self._model, {})

    def daemon(self, name, encode=as_json, **settings):
        self.store_model(name)
        subject = self.launch(name, encode, **settings)
        subject.process.wait_until_ready()
        return subject

    def launch(self, name, encode=as_json, rows=None, **options):
        """Start a process whose topics, group and state have this name."""
        topics = {role: f"{name}.{role}" for role in ("input", "output", "dead_letter", "events")}
        self.kafka.create_topic(topics["input"], PARTITIONS)
        self.kafka.create_topic(
            topics["output"], PARTITIONS, message_timestamp_type="LogAppendTime"
        )
        process = Daemon(
            self._folder / name,
            kafka__bootstrap_servers=self.kafka.address,
            kafka__group_id=name,
            state__url=self.redis.url,
            state__prefix=name,
            **{f"kafka__topics__{role}": topic for role, topic in topics.items()},
            **options,
        )
        self.callback(process.kill)
        return Subject(self.kafka, process.launch(), rows or self._test, encode)


class Subject:
    """A running process with its own topics, and the messages that it is sent."""

    def __init__(self, kafka, process, rows, encode):
        self._kafka, self.process, self._encode = kafka, process, encode
        self._input = process.settings["kafka__topics__input"]
        self._rows = enumerate(itertools.cycle(rows))
        self._output = KafkaConsumer(bootstrap_servers=kafka.address, auto_offset_reset="earliest")
        output = process.settings["kafka__topics__output"]
        self._partitions = [TopicPartition(output, number) for number in range(PARTITIONS)]
        self._output.assign(self._partitions)
        self._sent = 0

    def throughput(self, labelled_every=0, count=BACKLOG):
        self.process.pause()
        for message in self._messages(count, labelled_every):
            self._kafka.producer.send(self._input, *message)
        self._kafka.producer.flush()
        started = time.time()
        self.process.resume()
        return count / (max(self._arrivals(count).values()) / 1000 - started)

    def latencies_ms(self, labelled_every):
        messages, sent_at = self._messages(RATE * STEADY_SECONDS, labelled_every), {}
        started = time.monotonic()
        for number, (value, key) in enumerate(messages):
            if number % MESSAGES_A_TICK == 0:
                time.sleep(max(0.0, started + number / RATE - time.monotonic()))
            sent_at[key] = int(time.time() * 1000)
            self._kafka.producer.send(self._input, value, key, timestamp_ms=sent_at[key])
        return [at - sent_at[key] for key, at in self._arrivals(len(messages)).items()]

    def _messages(self, count, labelled_every):
        self._sent += count
        messages = []
        for number, example in itertools.islice(self._rows, count):
            message = {"id": f"m{number}", "text": example.text}
            if labelled_every and number % labelled_every == 0:
                message["label"] = example.labels[0]
            messages.append((self._encode(message), b"m%d" % number))
        return messages

    def _arrivals(self, count):
        """When the broker appended each result. They are read afterwards, to disturb nothing."""

        def all_arrived():
            time.sleep(0.2)
            return sum(self._output.end_offsets(self._partitions).values()) >= self._sent

        self.process.wait_for(all_arrived, "the results")
        arrivals = {}
        while len(arrivals) < count:
            for records in self._output.poll(1000, count).values():
                arrivals |= {record.key: record.timestamp for record in records}
        return arrivals
