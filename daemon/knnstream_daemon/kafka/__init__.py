"""Kafka clients, topics and offsets. The loop's two ends are `consuming` and `producing`."""
