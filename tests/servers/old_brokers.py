"""Runs `knnstream` with the answers of Kafka 2.7 put in where they reach the client.

While the file `no-topic-ids` is in the working folder, topics have no ids. While
`no-idempotent-write` is, producers are refused an id, as a principal without that right is.
"""

from pathlib import Path

from kafka import KafkaAdminClient
from kafka.errors import ClusterAuthorizationFailedError
from kafka.producer.transaction_manager import InitProducerIdHandler

from knnstream_daemon.cli import main

describe_topics = KafkaAdminClient.describe_topics
handle_response = InitProducerIdHandler.handle_response


def describe_without_ids(admin, topics):
    topics = describe_topics(admin, topics)
    if Path("no-topic-ids").exists():
        for topic in topics:
            del topic["topic_id"]
    return topics


def refuse_producer_id(handler, response):
    if Path("no-idempotent-write").exists():
        response.error_code = ClusterAuthorizationFailedError.errno
    handle_response(handler, response)


if __name__ == "__main__":
    KafkaAdminClient.describe_topics = describe_without_ids
    InitProducerIdHandler.handle_response = refuse_producer_id
    main()
