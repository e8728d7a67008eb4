"""`knnstream examples`: look at the stored examples."""

from typing import Annotated

import typer

from knnstream_daemon.cli.options import ConfigOption, JsonOption, StateOption
from knnstream_daemon.cli.terminal import counted, print_json, printable, say, shortened
from knnstream_daemon.config.loader import load_config

app = typer.Typer(no_args_is_help=True, help="Look at the stored examples.")


@app.command()
def conflicts(
    limit: Annotated[int | None, typer.Option(min=1, help="Show only this many.")] = None,
    state: StateOption = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the examples that a later label of the same text, or nearly the same, overrules."""
    from knnstream_daemon.operations.opening import open_replica
    from knnstream_daemon.stores import open_store

    with open_store(load_config(config_file, state).state) as store:
        found = open_replica(store, write=False).model.conflicts()
    if as_json:
        print_json(found[:limit])
        return
    for each in found[:limit]:
        old, new = ", ".join(each.labels), ", ".join(each.later_labels)
        print(
            printable(f"{each.id}  {old}, but {each.later_id} says {new}  {shortened(each.text)}")
        )
    say(counted(len(found), "conflict"))
