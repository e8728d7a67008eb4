"""Replay a stream on a scratch model, score the results and write a report."""
