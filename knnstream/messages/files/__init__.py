"""Read messages from files as people have them: JSON, tables, workbooks, text and folders.

`MessageReader` in `reader.py` is what callers use. It hands each file to the reader of its format,
which makes records (dicts). `to_row` in `mapping.py` finds a record's fields. `writing.py` is the
way back.
"""

from knnstream.messages.files.reader import FileReader, MessageReader
from knnstream.messages.files.rows import BadRow, FileOptions, Format, Row

__all__ = ["BadRow", "FileOptions", "FileReader", "Format", "MessageReader", "Row"]
