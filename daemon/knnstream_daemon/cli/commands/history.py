"""`knnstream history` and `knnstream imports`: see who changed what, and take it back."""

import sys
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, TypeVar

import typer
from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import Selection
from knnstream.messages.origins import now
from knnstream.results import UndoSummary
from knnstream.review import history
from knnstream.review.history import Change, ImportSummary
from knnstream.state.steps import Steps, finish
from knnstream_daemon.cli.options import BY_COMMAND, JsonOption, QuestionOption, Yes
from knnstream_daemon.cli.terminal import counted, print_json, printable, progress, say, shortened
from knnstream_daemon.config.schema import Config

T = TypeVar("T")

_LINES = 50


@dataclass(frozen=True)
class Filters:
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Only this person's.")] = None
    source: Annotated[
        Literal["person", "machine"] | None, typer.Option(help="Only people's, or machines'.")
    ] = None
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="2026-03-01, 2026-03-01T14:30, 2h or 7d.")
    ] = None
    question: QuestionOption = None

    def selection(self, *changes: str) -> Selection:
        return history.select(changes, self.by, self.source, self.since, self.question)


def show(
    *,
    context: typer.Context,
    id: Annotated[str, typer.Option("--id", metavar="ID", help="Only this example's.")] = "",
    filters: Filters,
    limit: Annotated[
        int | None,
        typer.Option(min=1, help=f"Show so many. Default: {_LINES}, or all with --json."),
    ] = None,
    config: Config,
    as_json: JsonOption = False,
) -> None:
    """List the changes, the latest first, or undo some."""
    from knnstream_daemon.operations.opening import read_state

    if context.invoked_subcommand:
        sources = map(context.get_parameter_source, context.params)
        if any(each and each.name == "COMMANDLINE" for each in sources):  # They would be ignored.
            context.fail(f"put the options after `{context.invoked_subcommand}`")
        return
    selection, limit = filters.selection(), limit or (None if as_json else _LINES)
    found = history.history(read_state(config.state).model, selection, id, limit=limit)
    if as_json:
        print_json(found.changes)
        return
    for each in found.changes:
        who = f"{each.by or '-'}{' (machine)' * (each.source == 'machine')}"
        what = f"[{each.question}] {_what(each)}" if each.question else _what(each)
        parts = each.id or "-", _time(each.at), who, each.via or "-", what
        print(printable("  ".join(parts)))
    say(
        counted(found.total, "change") + "; --limit shows more" * (found.total > len(found.changes))
    )


def undo(
    *,
    changes: Annotated[list[str] | None, typer.Argument(metavar="[CHANGE...]")] = None,
    filters: Filters,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False,
    yes: Yes = False,
    config: Config,
    as_json: JsonOption = False,
) -> None:
    """Take back these changes, or all by a person or a source. Others' later work stands."""
    from knnstream_daemon.operations.live import open_pipeline
    from knnstream_daemon.operations.opening import read_state

    selection = filters.selection(*changes or ())
    if dry_run:
        summary = finish(history.previewing_undo(read_state(config.state).model, selection))
    else:
        with open_pipeline(config.state) as pipeline:
            if not yes:  # What comes after the question is no part of the answer.
                selection = replace(selection, until=now())
            summary = finish(history.previewing_undo(pipeline.model, selection))
            if not (summary.changes or summary.examples or summary.changed_since):
                say("there is nothing to undo")
            elif not yes and not sys.stdin.isatty():
                raise InputError(f"{_effects(summary, False)}; --yes goes ahead")
            elif yes or typer.confirm(f"{_effects(summary, False)}. Undo?", abort=True, err=True):
                summary = _with_progress(history.undoing(pipeline, selection, BY_COMMAND))
    if as_json:
        print_json(summary)
    else:
        print(_effects(summary, not dry_run) + " (dry run: nothing was changed)" * dry_run)


def people(config: Config, as_json: JsonOption = False) -> None:
    """Count each labeller's labels, and those that someone else overruled."""
    from knnstream_daemon.operations.opening import read_state

    found = finish(history.labellers(read_state(config.state).model))
    if as_json:
        print_json(found)
        return
    for each in found:
        counts = f"{counted(each.labels, 'label')}, {each.overruled:,} overruled"
        print(printable(f"{each.by or '-'}  {each.source}  {counts}"))


def list_(config: Config, as_json: JsonOption = False) -> None:
    """List the imports that can be undone, the latest first."""
    from knnstream_daemon.operations.opening import read_state

    found = finish(history.listing_imports(read_state(config.state).model))
    if as_json:
        print_json(found)
        return
    for each in found:
        print(printable(f"{each.id}  {_time(each.at)}  {each.name}"))
        if not each.finished:
            print("  unfinished: import the file again to finish it")
        print(f"  undo: {_counts(each, 'to remove', 'to restore')}")
    if not found:
        say("there is no import to undo")


def undo_import(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `learn` or `imports list` gave it.")],
    config: Config,
    as_json: JsonOption = False,
) -> None:
    """Remove the examples that an import added, and bring back those that it replaced.

    Examples that have been corrected or forgotten since are left alone.
    """
    from knnstream_daemon.operations.live import open_pipeline

    with open_pipeline(config.state) as pipeline:
        undone = _with_progress(history.undoing_import(pipeline, id, BY_COMMAND))
    if as_json:
        print_json(undone)
    else:
        print(printable(f"undid {undone.name}: {_counts(undone, 'removed', 'restored')}"))


def _with_progress(steps: Steps[T]) -> T:
    with progress("Undoing (%)", 100, absolute=True) as show:
        return finish(steps, lambda done, total: show(100 * done // max(total, 1)))


def _time(at: int) -> str:
    return f"{datetime.fromtimestamp(at / 1000).astimezone():%Y-%m-%d %H:%M}" if at else "-"


def _what(change: Change) -> str:
    count = counted(change.examples, "example")
    if not change.example:
        names = " -> ".join(filter(None, (change.name, change.target)))
        return " ".join(filter(None, (change.kind, names, f"({count})" * bool(change.examples))))
    labels = " -> ".join(", ".join(each) for each in (change.former_labels, change.labels) if each)
    text = shortened(" ".join(change.text.split()))
    others = f" (of {count})" if change.examples > 1 else ""
    return f"{change.kind} {change.example}{others}: {labels}  {text}"


def _counts(summary: ImportSummary | UndoSummary, removed: str, restored: str) -> str:
    left = f", {summary.changed_since} changed since and left alone" * bool(summary.changed_since)
    return f"{summary.to_remove} {removed}, {summary.to_restore} {restored}{left}"


def _effects(summary: UndoSummary, is_done: bool) -> str:
    words = ("removed", "restored", "moved") if is_done else ("to remove", "to restore", "to move")
    extras = {
        f", {summary.to_move} {words[2]} back": summary.to_move,
        f"; {summary.past_log} older than the log: no earlier label returns": summary.past_log,
        f"; {counted(summary.final, 'other change')} cannot be undone": summary.final,
    }
    line = f"{counted(summary.changes, 'change')}: {_counts(summary, *words[:2])}"
    return line + "".join(text for text, count in extras.items() if count)
