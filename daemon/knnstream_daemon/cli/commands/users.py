"""`knnstream users`: who may use the console and the API, and for what."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from knnstream_daemon.cli.options import JsonOption
from knnstream_daemon.cli.terminal import print_json, printable, say
from knnstream_daemon.config.schema import Config

if TYPE_CHECKING:
    from knnstream_daemon.stores.people import People

Name = Annotated[str, typer.Argument(metavar="NAME", help="As the history is to show it.")]


def add(
    name: Name,
    role: Annotated[
        Literal["admin", "labeller", "tagger"],
        typer.Option(help="A labeller reviews, searches and corrects. A tagger only gets tags."),
    ],
    config: Config,
) -> None:
    """Add a person or a program, and print their token. It cannot be shown again."""
    with _people(config) as people:
        print(people.add(name, role))


def list_(config: Config, as_json: JsonOption = False) -> None:
    """List the names and roles."""
    with _people(config) as people:
        users = people.users()
    if as_json:
        print_json(users)
        return
    for each in users:
        print(printable(f"{each.name}  {each.role}"))
    if not users:
        say("there are no users yet")


def remove(name: Name, config: Config) -> None:
    """End someone's token and sessions, on every server. Their labels stay."""
    with _people(config) as people:
        people.remove(name)
    print(printable(f"removed {name}"))


COMMANDS = add, list_, remove


@contextmanager
def _people(config: Config) -> Iterator["People"]:
    from knnstream_daemon.stores import open_store

    with open_store(config.state) as store:
        if not store.exists():
            say(f"note: there is no state at {store.name} yet")
        yield store.people
