"""`knnstream demo`: the daemon's pipeline on the bundled sample stream, with no servers."""

from collections.abc import Sequence

from rich.table import Table

import knnstream
from knnstream.events import Learn
from knnstream.messages.message import Message
from knnstream.pipeline import Pipeline
from knnstream.results import Category, Result
from knnstream.sample import MORE_TRAFFIC, SAMPLE_STREAM
from knnstream.state.replica import Replica
from knnstream_daemon.cli.files import BadRows, FileFlags, FileInput, messages_of
from knnstream_daemon.cli.models import empty_model
from knnstream_daemon.cli.options import ConfigOption
from knnstream_daemon.cli.terminal import console, printable
from knnstream_daemon.config.loader import load_config

SHOWN_BEFORE = 6
SHOWN_AFTER = 3
RECENT = 100

Tagged = tuple[Message, Result]


def demo(config_file: ConfigOption = None) -> None:
    """Tag a bundled sample stream, and watch a new category form."""
    config = load_config(config_file)
    model = empty_model(config)
    pipeline = Pipeline(Replica.scratch(model))
    source = FileInput([SAMPLE_STREAM], FileFlags(), config, BadRows(list_all=True))
    tagged: list[Tagged] = []
    births: list[tuple[int, Category]] = []
    for message in messages_of(source.batches(model.settings, None)):
        outcome = pipeline.process([message])
        tagged += [(message, result) for result in outcome.results if result]
        births += [(len(tagged), category) for category in outcome.births]

    counts = model.counts()
    show = console().print
    show(
        f"Streamed {len(tagged)} model-written Chinese support messages into an empty model.\n"
        f"Each labelled one was tagged first and then learned.\n"
        f"The model now has {counts.examples} examples in {counts.categories} categories.\n"
        + _accuracy(tagged)
    )
    unlabelled = [pair for pair in tagged if not pair[0].teaching]
    show("\nMessages without a label get one:", style="bold")
    show(_table([pair for pair in unlabelled if pair[1].status == "known"][-SHOWN_BEFORE:]))
    for position, category in births:
        cluster = tagged[position - 1][1].cluster
        before = [pair for pair in tagged[: position - 1] if pair[1].cluster == cluster]
        after = [pair for pair in tagged[position:] if pair[1].cluster == cluster]
        show("\nA topic that was never taught fits no category:", style="bold")
        show(_table(before[:SHOWN_AFTER]))
        show(f"\nAt message {position} it becomes a new category, {category.label}", style="bold")
        show(f"  name: {category.name}")
        show(f"  keywords: {' '.join(category.keywords)}\n")
        show(_table(after[:SHOWN_AFTER]))
    show(_from_traffic([message for message, _ in tagged]))
    show("\nNext, score your own messages: knnstream replay FILE --html report.html")


def _accuracy(tagged: Sequence[Tagged]) -> str:
    right = [
        bool(result.candidates) and result.candidates[0].label in labels
        for message, result in tagged
        if (labels := getattr(message.teaching, "labels", ()))
    ][-RECENT:]
    return f"The best candidate was right for {sum(right)} of the last {len(right)}."


def _from_traffic(messages: Sequence[Message]) -> str:
    labelled = [each.teaching for each in messages if isinstance(each.teaching, Learn)]
    firsts = {each.labels: each for each in reversed(labelled)}.values()
    others, classifier = [each for each in labelled if each not in firsts], knnstream.Classifier()
    classifier.learn_many([each.text for each in firsts], [each.labels for each in firsts])
    traffic = [each.document.text for each in messages if each.document]
    traffic += MORE_TRAFFIC.read_text(encoding="utf-8").splitlines()
    right = []
    for texts in ([], traffic):
        classifier.observe_many(texts)
        pairs = zip(classifier.tag_many(each.text for each in others), others, strict=True)
        right.append(sum(c.label in x.labels for r, x in pairs for c in r.candidates[:1]))
    return (
        f"\nWith one label a category, it is right for {right[0]} of the other {len(others)}.\n"
        f"Once {len(traffic)} texts, those too, have passed without labels: {right[1]}."
    )


def _table(rows: Sequence[Tagged]) -> Table:
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    for message, result in rows:
        assert message.document
        confidence = f"{result.confidence:.2f}" if result.status == "known" else ""
        label = printable(result.label or "")
        table.add_row(message.document.text, result.status, label, confidence)
    return table
