"""What a store remembers of recent messages, so that a label with only an id can teach one."""
