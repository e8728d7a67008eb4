"""Options that commands share. Pass both to `load_config(config_file, state)`."""

from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="A YAML config, such as config.yaml."),
]
StateOption = Annotated[
    str | None,
    typer.Option(
        "--state",
        metavar="URL|FILE",
        help="A redis:// or rediss:// URL, or a file. Default: state.url of the config.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
