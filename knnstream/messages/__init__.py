"""One parser for messages, whether they come as Kafka records, in files or as arguments."""
