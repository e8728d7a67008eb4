"""The state in a SQLite file, for work with no servers."""
