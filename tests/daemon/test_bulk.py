"""Records that are handed to the client in bulk arrive as those of its own `send` do."""

from contextlib import closing

from kafka.errors import MessageSizeTooLargeError

from knnstream_daemon.config.schema import KafkaConfig
from knnstream_daemon.kafka.clients import connect_producer
from knnstream_daemon.kafka.producing.bulk import send_many
from knnstream_daemon.kafka.producing.producer import Delivery
from knnstream_daemon.kafka.producing.records import Outgoing


def deliver(kafka, records, **options):
    """Return each record that failed, with its error."""
    config = KafkaConfig(bootstrap_servers=kafka.address)
    with closing(connect_producer(config, **options)) as producer:
        delivery = Delivery(records, print, timeout=60)
        delivery.pending.extend(send_many(producer, records, delivery.note_acknowledgement))
        delivery.wait()
    assert len(delivery.pending) == len(records)
    return [(record, sent.exception) for record, sent in delivery.pending if not sent.succeeded()]


def test_partitions_and_order_are_those_of_the_clients_send(kafka_server):
    ours, theirs = (kafka_server.create_topic(partitions=5) for _ in range(2))
    keys = [b"", *(b"key" * (number % 7) + b"%d" % (number % 40) for number in range(300))]
    records = [Outgoing(ours, b"%d" % n, key, [("n", b"%d" % n)]) for n, key in enumerate(keys)]
    assert deliver(kafka_server, records, batch_size=500) == []
    for record in records:
        kafka_server.producer.send(theirs, record.value, record.key, record.headers)
    kafka_server.producer.flush()

    def contents(topic):
        return {
            (r.partition, r.offset): (r.key, r.value, r.headers) for r in kafka_server.read(topic)
        }

    assert contents(ours) == contents(theirs)


def test_only_the_oversized_record_of_a_split_batch_fails(kafka_server):
    topic = kafka_server.create_topic(max_message_bytes=2000)
    records = [Outgoing(topic, b"%d" % n * (5000 if n == 7 else 50), None, []) for n in range(40)]
    options = {"enable_idempotence": False, "max_in_flight_requests_per_connection": 1}
    [(record, error)] = deliver(kafka_server, records, **options)
    assert (record, type(error)) == (records.pop(7), MessageSizeTooLargeError)
    assert [each.value for each in kafka_server.read(topic)] == [each.value for each in records]


def test_the_clients_own_size_limit_holds_for_every_record(kafka_server):
    topic = kafka_server.create_topic()
    records = [Outgoing(topic, b"x" * size, None, []) for size in (10, 3000, 10)]
    [(record, error)] = deliver(kafka_server, records, max_request_size=2000)
    assert (record, type(error)) == (records[1], MessageSizeTooLargeError)
