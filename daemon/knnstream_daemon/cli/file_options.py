"""The options of every command that reads files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from knnstream.files import FileOptions, Format
from knnstream_daemon.config import Config

FILES_HELP = "JSON, CSV, TSV or text files, or folders with a folder for each category. - is stdin."

FilesArgument = Annotated[list[Path], typer.Argument(metavar="FILE...", help=FILES_HELP)]
OptionalFiles = Annotated[list[Path] | None, typer.Argument(metavar="[FILE...]", help=FILES_HELP)]


def _named(help: str, metavar: str = "NAME") -> Any:
    return typer.Option(metavar=metavar, help=help)


@dataclass(frozen=True)
class FileFlags:
    text_field: Annotated[str | None, _named("The column or key of the text.")] = None
    label_field: Annotated[
        list[str] | None, _named("That of the label. Repeat it for one column a level.")
    ] = None
    title_field: Annotated[str | None, _named("That of the title.")] = None
    id_field: Annotated[str | None, _named("That of the id. A missing id comes from the text.")] = (
        None
    )
    id_prefix: Annotated[str, _named("Put before each id. {file} is the file's name.", "TEXT")] = ""
    label_delimiter: Annotated[
        str | None, _named("What stands between several labels in one cell.", "TEXT")
    ] = None
    columns: Annotated[
        str | None, _named("The columns of a table without a header, such as text,label.", "NAMES")
    ] = None
    encoding: Annotated[str, _named("The files' encoding, such as gbk or utf-16.")] = "utf-8"
    format: Annotated[
        Format | None, typer.Option(help="Default: by the file's name, else by its first line.")
    ] = None
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Report rows that cannot be used, and succeed.")
    ] = False

    def options(self, config: Config, separator: str) -> FileOptions:
        names = config.messages.fields
        return FileOptions(
            format=self.format,
            encoding=self.encoding,
            text_field=self.text_field,
            title_field=self.title_field,
            id_field=self.id_field,
            label_fields=tuple(self.label_field or ()),
            id_prefix=self.id_prefix,
            columns=tuple(map(str.strip, self.columns.split(","))) if self.columns else (),
            label_delimiter=self.label_delimiter,
            separator=separator,
            aliases={
                field: getattr(names, field)
                for field in ("id", "title", "text", "label", "labels", "forget")
            },
        )
