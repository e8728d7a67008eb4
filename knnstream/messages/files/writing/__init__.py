"""Write rows as CSV, a workbook, Parquet or JSON Lines, so that the readers read them back.

Rows wait in a `Draft` on disk, since a table's columns are known only after its last row.
"""

from knnstream.messages.files.writing.draft import Added, Draft
from knnstream.messages.files.writing.file_writer import (
    SUFFIXES,
    json_marks,
    open_output,
    write_examples,
    write_rows,
)

__all__ = [
    "SUFFIXES",
    "Added",
    "Draft",
    "json_marks",
    "open_output",
    "write_examples",
    "write_rows",
]
