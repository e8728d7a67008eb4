"""The `knnstream` command, and the list of its subcommands.

Command modules import the model, Kafka and Redis inside their functions, so that --help is quick.
"""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from knnstream.errors import KnnstreamError
from knnstream_daemon.cli.commands import categories, dead_letters, examples, history, state, users
from knnstream_daemon.cli.commands.demo import demo
from knnstream_daemon.cli.commands.learn import learn
from knnstream_daemon.cli.commands.replay.command import replay
from knnstream_daemon.cli.commands.review import groups, review
from knnstream_daemon.cli.commands.run import run, serve
from knnstream_daemon.cli.commands.send import send
from knnstream_daemon.cli.commands.tag import tag
from knnstream_daemon.cli.options import with_option_groups
from knnstream_daemon.cli.terminal import say
from knnstream_daemon.operations.pacing import YOUNG_OBJECTS

app = typer.Typer(
    name="knnstream",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _add_commands(parent: typer.Typer, *commands: Callable[..., None]) -> typer.Typer:
    for command in commands:
        parent.command(command.__name__.rstrip("_"))(with_option_groups(command))
    return parent


def _add_group(name: str, help: str, *commands: Callable[..., None]) -> typer.Typer:
    group = _add_commands(typer.Typer(no_args_is_help=True, help=help), *commands)
    app.add_typer(group, name=name)
    return group


_add_commands(app, run, serve, demo, learn, tag, groups, review, send, replay)
_add_group("categories", "List, rename, merge and delete categories.", *categories.COMMANDS)
_add_group("examples", "Search the examples, and find wrong labels.", *examples.COMMANDS)
_history = _add_group(
    "history", "List who changed what, and undo it.", history.undo, history.people
)
_history.callback(invoke_without_command=True, no_args_is_help=False)(
    with_option_groups(history.show)
)
_imports = _add_group("imports", "List the latest imports, and undo one.", history.list_)
_imports.command("undo")(with_option_groups(history.undo_import))
_add_group("users", "Add, list and remove the people who may use the server.", *users.COMMANDS)
_add_group("dead-letters", "Recover the labels of refused messages.", dead_letters.learn)
_add_group("state", "Inspect, configure, back up, restore and prune a state.", *state.COMMANDS)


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
    gc.set_threshold(YOUNG_OBJECTS)  # Imports and loading make many objects, and little garbage.
    atexit.register(gc.freeze)  # Or the interpreter would walk them all before it exits.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A GBK terminal has no emoji.
    for stop in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(stop) == signal.SIG_DFL:  # That would leave temporary files behind.
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        app(arguments, prog_name="knnstream")
    except KnnstreamError as error:
        say(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(1)
