"""From the daemon's consumer group to parsed messages, and the offsets committed for them."""
