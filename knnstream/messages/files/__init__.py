"""Read messages from files as people have them: JSON, tables, plain text and folders."""

from knnstream.messages.files.file_reader import FileReader
from knnstream.messages.files.message_reader import MessageReader
from knnstream.messages.files.rows import BadRow, FileOptions, Format, Row

__all__ = ["BadRow", "FileOptions", "FileReader", "Format", "MessageReader", "Row"]
