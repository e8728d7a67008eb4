"""The `knnstream` command.

Command modules import the model, Kafka and Redis inside their functions, so that --help is quick.
"""

import io
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from knnstream.errors import KnnstreamError
from knnstream_daemon.cli.commands import categories, dead_letters, examples, state
from knnstream_daemon.cli.commands.configure import configure
from knnstream_daemon.cli.commands.demo import demo
from knnstream_daemon.cli.commands.learn import learn
from knnstream_daemon.cli.commands.prune import prune
from knnstream_daemon.cli.commands.replay.command import replay
from knnstream_daemon.cli.commands.run import run
from knnstream_daemon.cli.commands.send import send
from knnstream_daemon.cli.commands.tag import tag
from knnstream_daemon.cli.terminal import say

app = typer.Typer(
    name="knnstream",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (run, demo, learn, tag, send, replay):
    app.command()(command)
app.add_typer(categories.app, name="categories")
app.add_typer(examples.app, name="examples")
app.add_typer(dead_letters.app, name="dead-letters")
state.app.command()(configure)
state.app.command()(prune)
app.add_typer(state.app, name="state")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"knnstream {version('knnstream')}")
        raise typer.Exit


@app.callback()
def _top(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Tag a stream of texts, and learn from every label."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 1 after an expected failure, 2 after wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A GBK terminal has no emoji.
    try:
        app(arguments, prog_name="knnstream")
    except KnnstreamError as error:
        say(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(1)
