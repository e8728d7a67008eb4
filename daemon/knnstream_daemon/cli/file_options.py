"""The options of every command that reads files."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from knnstream.errors import InputError
from knnstream.messages.files import FileOptions, Format
from knnstream.messages.files.file_reader import STANDARD_INPUT
from knnstream_daemon.config.schema import Config

_FILES = (
    "JSON, CSV, TSV, Excel, Parquet or text files, or folders with a folder for each category. "
    "- is stdin."
)

Many = list[str] | None  # an option that may be repeated
FilesArgument = Annotated[list[Path], typer.Argument(metavar="FILE...", help=_FILES)]
OptionalFiles = Annotated[list[Path] | None, typer.Argument(metavar="[FILE...]", help=_FILES)]


def _option(help: str, metavar: str = "NAME") -> Any:
    return typer.Option(metavar=metavar, help=help)


@dataclass(frozen=True)
class FileFlags:
    text_field: Annotated[
        Many, _option("The column or key of the text. Repeat it to join several.")
    ] = None
    label_field: Annotated[
        Many, _option("That of the label. Repeat it for one column a level.")
    ] = None
    title_field: Annotated[Many, _option("That of the title.")] = None
    id_field: Annotated[Many, _option("That of the id. A missing id comes from the text.")] = None
    id_prefix: Annotated[str, _option("Put before each id. {file} is the file's name.", "TEXT")] = (
        ""
    )
    label_delimiter: Annotated[
        Many, _option("What stands between several labels in one cell.", "TEXT")
    ] = None
    null_value: Annotated[Many, _option("A cell that stands for no label, such as NA.", "TEXT")] = (
        None
    )
    keep_label: Annotated[
        Many, _option("A label to take as it is written, such as None.", "TEXT")
    ] = None
    sheet: Annotated[
        Many, _option("A workbook's sheet, by name or number. Repeat it, or give '*' for all.")
    ] = None
    columns: Annotated[
        Many, _option("The columns of a table without a header, such as text,label.", "NAMES")
    ] = None
    quotes: Annotated[
        bool | None,
        typer.Option("--quotes/--no-quotes", help="Whether a table's cells may be quoted."),
    ] = None
    encoding: Annotated[str, _option("The files' encoding, such as gbk or utf-16.")] = "utf-8"
    format: Annotated[
        Format | None, typer.Option(help="Default: by the file's name, else by its first line.")
    ] = None
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Report rows that cannot be used, and succeed.")
    ] = False

    def options(self, config: Config) -> FileOptions:
        return FileOptions(
            format=self.format,
            encoding=self.encoding,
            columns=tuple(name.strip() for each in self.columns or () for name in each.split(",")),
            sheets=tuple(self.sheet or ()),
            quotes=self.quotes,
            text_fields=tuple(self.text_field or ()),
            title_fields=tuple(self.title_field or ()),
            id_fields=tuple(self.id_field or ()),
            id_prefix=self.id_prefix,
            label_fields=tuple(self.label_field or ()),
            label_delimiters=tuple(self.label_delimiter or ()),
            null_values=tuple(self.null_value or ()),
            kept_labels=tuple(self.keep_label or ()),
            names=config.messages.fields,
            copy=config.messages.copy,
        )


def check_spares_inputs(path: Path, inputs: Sequence[Path], config: Config) -> None:
    """Refuse to write over an input or the state, even through a link or as standard input."""
    for each in [*inputs, Path(config.state.url)]:
        with suppress(OSError):
            status = os.fstat(sys.stdin.fileno()) if each == STANDARD_INPUT else each.stat()
            if os.path.samestat(status, path.stat()):
                raise InputError(f"-o {path} would replace what is being read: choose another name")
        if each.resolve() in path.resolve().parents:
            raise InputError(f"-o {path} is inside {each}, which is being read: put it elsewhere")
