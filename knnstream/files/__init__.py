"""Read messages from files as people have them: JSON, tables, plain text and folders."""

from knnstream.files.reader import FileReader, read_rows
from knnstream.files.rows import BadRow, FileOptions, Format, Row

__all__ = ["BadRow", "FileOptions", "FileReader", "Format", "Row", "read_rows"]
