"""`knnstream categories`: look at the taxonomy and change it, also while daemons run."""

import re
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from knnstream.errors import InputError
from knnstream.events import Adopt, Curation, Document, Move
from knnstream.state.replica import Replica
from knnstream_daemon.cli.commands import category_views as views
from knnstream_daemon.cli.options import ConfigOption, JsonOption, StateOption
from knnstream_daemon.cli.terminal import counted, print_json, printable, say
from knnstream_daemon.config.loader import load_config

app = typer.Typer(no_args_is_help=True, help="List, rename, merge and delete categories.")

Label = Annotated[
    str, typer.Argument(metavar="CATEGORY", help="Its path, or a discovered one's new-xxxxxx.")
]
Target = Annotated[str, typer.Argument(metavar="TARGET")]
LeaveOut = Annotated[
    list[str] | None,
    typer.Option("--leave-out", metavar="ID", help="A member not to adopt. May be repeated."),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


@app.command("list")
def list_(
    state: StateOption = None, config_file: ConfigOption = None, as_json: JsonOption = False
) -> None:
    """Show the tree of taught and discovered categories."""
    with _replica(config_file, state, write=False) as replica:
        categories = replica.model.categories()
    if as_json:
        print_json(categories)
    elif categories:
        print(*views.tree(categories, replica.model.settings.separator), sep="\n")
    else:
        say("there are no categories yet")


@app.command()
def show(
    label: Label,
    limit: Annotated[int, typer.Option(min=1, help="How many of the members to show.")] = 50,
    state: StateOption = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a category's keywords and members."""
    with _replica(config_file, state, write=False) as replica:
        model = replica.model
    label = model.taxonomy.stored_spelling(label, model.settings.separator)
    if not model.catalog.discovered(label):
        label = model.resolve(label)
    category, members = model.category(label), model.members(label)
    if as_json:
        print_json(msgspec.structs.asdict(category) | {"members": members[-limit:]})
        return
    print(*views.summary(category), *views.members(members[-limit:]), sep="\n")
    if len(members) > limit:
        print(f"and {len(members) - limit:,} more; --limit shows them")


@app.command()
def rename(
    label: Label,
    target: Target,
    leave_out: LeaveOut = None,
    yes: Yes = False,
    state: StateOption = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move a category and all below it. A discovered one's members become examples."""
    with _replica(config_file, state, write=True) as replica:
        event = replica.model.rename(label, target, _token(), leave_out or ())
        _move(replica, event, "renamed", yes, as_json)


@app.command()
def merge(
    label: Label,
    target: Target,
    leave_out: LeaveOut = None,
    yes: Yes = False,
    state: StateOption = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move a category's members into TARGET. Its label leads there from now on."""
    with _replica(config_file, state, write=True) as replica:
        event = replica.model.merge(label, target, _token(), leave_out or ())
        _move(replica, event, "merged", yes, as_json)


@app.command()
def delete(
    label: Label,
    yes: Yes = False,
    state: StateOption = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete a category and all below it, examples included."""
    from knnstream_daemon.operations import erasing
    from knnstream_daemon.stores import Store

    with _replica(config_file, state, write=True) as replica:
        event = replica.model.delete(label, _token())
        count = len(replica.model.members(event.label))
        line = f"deleted the discovered category {event.label}"
        if not replica.model.catalog.discovered(event.label):
            what = f"{event.label} and its {counted(count, 'example')}"
            line = f"deleted {what}"
            if not yes and not sys.stdin.isatty():
                raise InputError(f"this would delete {what}; --yes goes ahead")
            if not yes:
                typer.confirm(printable(f"Delete {what}?"), abort=True, err=True)
        if isinstance(replica.journal, Store):
            erasing.drop_recent_texts(replica.journal, replica.model, event.label)
        _append(replica, event)
    _report({"action": "deleted", "label": event.label, "members": count}, line, as_json)


@contextmanager
def _replica(config_file: Path | None, state: str | None, *, write: bool) -> Iterator[Replica]:
    from knnstream_daemon.operations.erasing import finish_erasing
    from knnstream_daemon.operations.opening import open_replica
    from knnstream_daemon.stores import open_store

    config = load_config(config_file, state).state
    with open_store(config) as store:
        replica = open_replica(store, write=write)
        yield replica
        if write and replica.last_erasure > (replica.saved or 0):
            finish_erasing(store, replica, config)


def _token() -> str:
    return secrets.token_hex(8)


def _move(replica: Replica, event: Move | Adopt, action: str, yes: bool, as_json: bool) -> None:
    members = replica.model.members(event.source)
    count = len(members)
    line = f"{action} {event.source} -> {event.target} ({counted(count, 'member')})"
    if isinstance(event, Adopt):
        members = list(event.members)
        print(*views.members(members), sep="\n", file=sys.stderr)
        if not yes and sys.stdin.isatty():
            event = msgspec.structs.replace(event, members=_choose(members, event.target))
        action, count = "adopted", len(event.members)
        line = f"adopted {counted(count, 'member')} of {event.source} as {event.target}"
    _append(replica, event)
    facts = {"action": action, "label": event.source, "target": event.target, "members": count}
    _report(facts, line, as_json)


def _choose(members: list[Document], target: str) -> tuple[Document, ...]:
    numbered = {str(number): member for number, member in enumerate(members, 1)}
    while True:
        answer = typer.prompt("Numbers to leave out", default="", show_default=False, err=True)
        numbers = set(re.findall(r"[^\s,，]+", answer))
        if numbers <= numbered.keys():
            break
        say(f"give numbers from 1 to {len(members)}, or nothing to adopt them all")
    kept = tuple(member for number, member in numbered.items() if number not in numbers)
    question = f"Teach {counted(len(kept), 'member')} as {target}?"
    typer.confirm(printable(question), default=True, abort=True, err=True)
    return kept


def _append(replica: Replica, event: Curation) -> None:
    # Others may have changed the categories while the user was reading.
    replica.catch_up()
    replica.model.check(event)
    replica.append([event])


def _report(facts: Mapping[str, object], line: str, as_json: bool) -> None:
    if as_json:
        print_json(facts)
    else:
        print(printable(line))
