"""Read messages from files as people have them: JSON, tables, workbooks, text and folders.

`FileReader` opens each file, and the reader of its format turns it into records (dicts).
`to_row` finds a record's fields, and `MessageReader`, which is what callers use, parses the rows.
"""

from knnstream.messages.files.reader import FileReader, MessageReader
from knnstream.messages.files.rows import BadRow, FileOptions, Format, Row

__all__ = ["BadRow", "FileOptions", "FileReader", "Format", "MessageReader", "Row"]
