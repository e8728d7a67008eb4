"""Change streams: the inserts, updates and deletes of a database's table.

`debezium.py` and `canal.py` each take their envelope off a record, and `rows.py` decides what a
change tags, teaches or forgets.
"""
