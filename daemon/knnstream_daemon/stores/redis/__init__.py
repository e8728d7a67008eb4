"""The state in Redis, which daemons share."""
