"""From results, dead letters and events to records that the brokers have acknowledged."""
