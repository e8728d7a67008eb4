"""What a file reader is told, and what it yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from msgspec import Struct


class Format(StrEnum):
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"
    TSV = "tsv"
    TEXT = "text"


@dataclass(frozen=True)
class FileOptions:
    """How to read a file. A field that is named here must exist in it.

    `aliases` gives a field a second usual name, such as the one it has on the input topic.
    """

    format: Format | None = None
    encoding: str = "utf-8"
    text_field: str | None = None
    title_field: str | None = None
    id_field: str | None = None
    label_fields: tuple[str, ...] = ()
    id_prefix: str = ""
    columns: tuple[str, ...] = ()
    label_delimiter: str | None = None
    separator: str = "/"
    aliases: Mapping[str, str] = field(default_factory=dict)


class Row(Struct, gc=False):
    """One message: its `fields` under their standard names, and its `record` as it was written."""

    file: str
    line: int
    fields: dict[str, Any]
    record: dict[str, Any]
    # The keys that lead to each part of the record that became a field.
    used: list[tuple[str, ...]]

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"


class BadRow(Struct, gc=False):
    """A row that cannot be used. The rows after it can still be read."""

    where: str
    problem: str

    def __str__(self) -> str:
        return f"{self.where}: {self.problem}"
