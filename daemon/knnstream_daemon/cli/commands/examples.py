"""`knnstream examples`: find stored examples, and those whose labels look wrong."""

from typing import TYPE_CHECKING, Annotated

import typer

from knnstream.events import FIRST
from knnstream.state.steps import finish
from knnstream_daemon.cli.options import BY_COMMAND, JsonOption, QuestionOption
from knnstream_daemon.cli.terminal import counted, print_json, printable, progress, say, shortened
from knnstream_daemon.config.schema import Config

if TYPE_CHECKING:
    from knnstream.review.search import Example, SimilarExample

Limit = Annotated[int, typer.Option(min=1, help="Show at most this many.")]
Ids = Annotated[list[str], typer.Argument(metavar="ID...")]


def search(
    *,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[WORD...]", help="Words that the text must hold, or an id."),
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="CATEGORY", help="Only this category and all below it.")
    ] = None,
    limit: Limit = 50,
    offset: Annotated[int, typer.Option(min=0, help="Pass over this many first.")] = 0,
    question: QuestionOption = None,
    config: Config,
    as_json: JsonOption = False,
) -> None:
    """List examples by their words, category or id, the latest first."""
    from knnstream.review.search import search
    from knnstream_daemon.operations.opening import read_state

    page = search(
        read_state(config.state).model.of(question), " ".join(words or ()), label, offset, limit
    )
    if as_json:
        print_json(page.examples)
        return
    for example in page.examples:
        print(_line(example))
    shown = offset + len(page.examples)
    rest = f"; --offset {shown} shows the next" if shown < page.total else ""
    say(f"{counted(page.total, 'example')} found{rest}")


def show(
    *,
    ids: Ids,
    limit: Annotated[int, typer.Option(min=0, help="How many of the nearest to show.")] = 5,
    question: QuestionOption = None,
    config: Config,
    as_json: JsonOption = False,
) -> None:
    """Show examples in full, each with those that are most like it."""
    from knnstream.review.search import show
    from knnstream_daemon.operations.opening import read_state

    model = read_state(config.state).model.of(question)
    found = [show(model, id, limit) for id in ids]
    if as_json:
        print_json(found)
        return
    for each in found:
        print(printable(f"{each.id}  {', '.join(each.labels)}"))
        for line in f"{each.title}\n{each.text}".strip().splitlines():
            print(printable(f"  {line}"))
        if each.neighbors:
            print("  nearest:", *map(_near_line, each.neighbors), sep="\n")


def suspects(
    *,
    limit: Annotated[int | None, typer.Option(min=1, help="Show at most this many.")] = None,
    question: QuestionOption = None,
    config: Config,
    as_json: JsonOption = False,
) -> None:
    """List the examples whose labels look wrong, the likeliest first."""
    from knnstream.review.survey import surveying
    from knnstream_daemon.operations.opening import read_state

    model = read_state(config.state).model.of(question)
    with progress("Checking", len(model.examples), absolute=True) as show:
        survey = finish(surveying(model), lambda done, _total: show(done))
    found = survey.open_suspects(model, limit)
    if as_json:
        print_json(found)
        return
    for each in found:
        why = "overruled by" if each.reason == "overruled" else "reads like"
        print(_line(each), printable(f"  {why} {', '.join(each.suggested)}"), sep="\n")
        for other in each.evidence[:1]:
            print(_near_line(other))
    say(f"{counted(len(survey.doubts), 'suspect')} among {counted(len(model.examples), 'example')}")


def keep(*, ids: Ids, question: QuestionOption = None, config: Config) -> None:
    """Say that the labels of suspects are right, so that they are no longer listed."""
    from knnstream.review.survey import keep
    from knnstream_daemon.operations.live import open_pipeline

    with open_pipeline(config.state) as pipeline:
        keep(pipeline, *ids, origin=BY_COMMAND, question=question or FIRST)
    print(f"kept {counted(len(ids), 'example')}")


COMMANDS = search, show, suspects, keep


def _line(example: "Example") -> str:
    text = shortened(" ".join(f"{example.title} {example.text}".split()))
    return printable(f"{example.id}  {', '.join(example.labels)}  {text}")


def _near_line(example: "SimilarExample") -> str:
    return f"    {example.similarity:.2f}  {_line(example)}"
