"""`knnstream examples`: look at the stored examples."""

from typing import Annotated

import typer

from knnstream_daemon.cli.options import JsonOption
from knnstream_daemon.cli.terminal import counted, print_json, printable, say, shortened
from knnstream_daemon.config.schema import Config


def conflicts(
    *,
    limit: Annotated[int | None, typer.Option(min=1, help="Show only this many.")] = None,
    config: Config,
    as_json: JsonOption = False,
) -> None:
    """List the examples that a later label of the same text, or nearly the same, overrules."""
    from knnstream_daemon.operations.opening import read_state

    found = read_state(config.state).model.conflicts()
    if as_json:
        print_json(found[:limit])
        return
    for each in found[:limit]:
        old, new = ", ".join(each.labels), ", ".join(each.later_labels)
        print(
            printable(f"{each.id}  {old}, but {each.later_id} says {new}  {shortened(each.text)}")
        )
    say(counted(len(found), "conflict"))
