"""Correction by id on Kafka: finds the text of a label that came with only an id.

Kafka holds the text already. So every batch notes in the store's id log where its messages are,
and a label's message is read back from there. `resolver.py` does this for a batch, and says
whether a label must wait for its message. `sightings.py` reads the log and the topics.
"""
