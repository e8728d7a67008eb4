"""Read messages from files as people have them: JSON, tables, plain text and folders."""

from knnstream.files.messages import MessageReader
from knnstream.files.reader import FileReader
from knnstream.files.rows import BadRow, FileOptions, Format, Row

__all__ = ["BadRow", "FileOptions", "FileReader", "Format", "MessageReader", "Row"]
