"""The running daemon: its start, its loop, one batch, and outages."""
