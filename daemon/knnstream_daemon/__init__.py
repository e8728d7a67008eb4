"""Kafka, state stores, metrics, configuration and the command line around `knnstream`."""
