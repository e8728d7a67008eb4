"""Change streams: the inserts, updates and deletes of a database's table.

`envelopes.py` reads a record's change, and `rows.py` decides what it tags, teaches or forgets.
"""
