"""`knnstream imports`: list what `learn` has taught lately, and undo it."""

from datetime import datetime
from typing import Annotated

import typer

from knnstream.review.imports import ImportSummary, list_imports, undoing
from knnstream.state.steps import finish
from knnstream_daemon.cli.options import JsonOption
from knnstream_daemon.cli.terminal import print_json, printable, progress, say
from knnstream_daemon.config.schema import Config


def list_(config: Config, as_json: JsonOption = False) -> None:
    """List the imports that can be undone, the latest first."""
    from knnstream_daemon.operations.opening import read_state

    found = list_imports(read_state(config.state).model)
    if as_json:
        print_json(found)
        return
    for each in found:
        when = datetime.fromtimestamp(each.at / 1000).astimezone()
        print(printable(f"{each.id}  {when:%Y-%m-%d %H:%M}  {each.name}"))
        if not each.finished:
            print("  unfinished: import the file again to finish it")
        print(f"  undo: {_counts(each, 'to remove', 'to restore')}")
    if not found:
        say("there is no import to undo")


def undo(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `learn` or `imports list` gave it.")],
    config: Config,
    as_json: JsonOption = False,
) -> None:
    """Remove the examples that an import added, and bring back those that it replaced.

    Examples that have been corrected or forgotten since are left alone.
    """
    from knnstream_daemon.operations.live import open_pipeline

    with (
        open_pipeline(config.state) as pipeline,
        progress("Undoing (%)", 100, absolute=True) as show,
    ):
        steps = undoing(pipeline, id)
        undone = finish(steps, lambda done, total: show(100 * done // max(total, 1)))
    if as_json:
        print_json(undone)
    else:
        print(printable(f"undid {undone.name}: {_counts(undone, 'removed', 'restored')}"))


COMMANDS = list_, undo


def _counts(summary: ImportSummary, removed: str, restored: str) -> str:
    left = f", {summary.changed_since} changed since and left alone" * bool(summary.changed_since)
    return f"{summary.to_remove} {removed}, {summary.to_restore} {restored}{left}"
