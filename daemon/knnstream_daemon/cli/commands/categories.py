"""`knnstream categories`: look at the taxonomy and change it, also while daemons run."""

import re
import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import msgspec
import typer

from knnstream.errors import InputError
from knnstream.events import Adopt, Document
from knnstream.results import Category, RisingTopic, TopicMessage
from knnstream.rising import is_topic_id
from knnstream.state.steps import finish
from knnstream_daemon.cli.options import BY_COMMAND, JsonOption, QuestionOption, Yes
from knnstream_daemon.cli.terminal import counted, print_json, printable, say, shortened
from knnstream_daemon.config.schema import Config

Label = Annotated[
    str,
    typer.Argument(
        metavar="CATEGORY",
        help="Its path, a discovered one's new-xxxxxx, or a rising topic's rise-xxxxxx.",
    ),
]
Target = Annotated[str, typer.Argument(metavar="TARGET")]


@dataclass(frozen=True)
class MoveFlags:
    leave_out: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A member not to adopt. May be repeated.")
    ] = None
    only: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Adopt only these. May be repeated.")
    ] = None
    yes: Yes = False
    question: QuestionOption = None


def list_(
    config: Config,
    rising: Annotated[
        bool, typer.Option("--rising", help="Only rising topics, with those that ended lately.")
    ] = False,
    question: QuestionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the tree of taught and discovered categories, and the topics that are rising."""
    from knnstream_daemon.operations.rising import read_with_topics

    model, topics = read_with_topics(config.state)
    categories = [] if rising else model.of(question).categories()
    if as_json:
        print_json(topics if rising else categories)
        return
    tree = list(_tree_lines(categories, model.settings.separator))
    listed = list(_topic_list_lines([each for each in topics if rising or each.status == "rising"]))
    if tree or listed:
        print("\n\n".join("\n".join(lines) for lines in (tree, listed) if lines))
    else:
        say("no topic has risen lately" if rising else "there are no categories yet")


def show(
    *,
    label: Label,
    limit: Annotated[
        int | None,
        typer.Option(min=1, help="How many members to show. 50, or all that can be adopted."),
    ] = None,
    question: QuestionOption = None,
    config: Config,
    as_json: JsonOption = False,
) -> None:
    """Show a category's keywords and members, or a rising topic's messages."""
    from knnstream_daemon.operations.rising import read_with_topics

    model, topics = read_with_topics(config.state)
    if topic := next((each for each in topics if each.id == label), None):
        topic.messages = topic.messages[-(limit or 0) :]
        if as_json:
            print_json(topic)
        else:
            print(*_topic_summary_lines(topic), *_member_lines(topic.messages), sep="\n")
        return
    model = model.of(question)
    label = model.taxonomy.stored_spelling(label, model.settings.separator)
    if not model.catalog.discovered(label):
        label = model.resolve(label)
    category, members = model.category(label), model.members(label)
    limit = limit or (len(members) if category.kind == "discovered" else 50)
    if as_json:
        print_json(msgspec.structs.asdict(category) | {"members": members[-limit:]})
        return
    print(*_summary_lines(category), *_member_lines(members[-limit:]), sep="\n")
    if len(members) > limit:
        print(f"and {len(members) - limit:,} more; --limit shows them")


def rename(
    label: Label, target: Target, flags: MoveFlags, config: Config, as_json: JsonOption = False
) -> None:
    """Move a category and all below it. A discovered one's or a topic's texts become examples."""
    _report(*_move(config, "renamed", label, target, flags), as_json)


def merge(
    label: Label, target: Target, flags: MoveFlags, config: Config, as_json: JsonOption = False
) -> None:
    """Move a category's members into TARGET. Its label leads there from now on."""
    _report(*_move(config, "merged", label, target, flags), as_json)


def split(
    label: Annotated[str, typer.Argument(metavar="OLD")],
    into: Annotated[list[str], typer.Argument(metavar="NEW...")],
    yes: Yes = False,
    *,
    question: QuestionOption = None,
    config: Config,
    as_json: JsonOption = False,
) -> None:
    """Replace a category by several. Its examples follow the labels that people give to those."""
    from knnstream_daemon.operations.live import open_pipeline

    with open_pipeline(config.state) as pipeline:
        model = pipeline.model.of(question)
        event = model.split(label, into, secrets.token_hex(8))
        count = len(model.taxonomy.members[event.source])
        what = f"{event.source} ({counted(count, 'example')}) into {', '.join(event.into)}"
        if not yes and sys.stdin.isatty():
            typer.confirm(printable(f"Split {what}?"), default=True, abort=True, err=True)
        finish(pipeline.curating(event, BY_COMMAND))
    facts = {"action": "split", "label": event.source, "into": event.into, "members": count}
    _report(facts, f"split {what}", as_json)
    say("Label about ten examples of each, in Review or with `review`, and the rest will follow.")
    say(f"To undo it, on this state: knnstream history undo {event.token}")


def delete(
    label: Label,
    yes: Yes = False,
    *,
    question: QuestionOption = None,
    config: Config,
    as_json: JsonOption = False,
) -> None:
    """Delete a category and all below it, examples included."""
    from knnstream_daemon.operations.live import open_pipeline

    with open_pipeline(config.state) as pipeline:
        model = pipeline.model.of(question)
        event = model.delete(label, secrets.token_hex(8))
        count = len(model.members(event.label))
        what = f"the discovered category {event.label}"
        if not model.catalog.discovered(event.label):
            what = f"{event.label} and its {counted(count, 'example')}"
            if not yes and not sys.stdin.isatty():
                raise InputError(f"this would delete {what}; --yes goes ahead")
            if not yes:
                typer.confirm(printable(f"Delete {what}?"), abort=True, err=True)
        finish(pipeline.curating(event, BY_COMMAND))
    facts = {"action": "deleted", "label": event.label, "members": count}
    _report(facts, f"deleted {what}", as_json)


COMMANDS = list_, show, rename, merge, split, delete


def _move(
    config: Config, action: str, label: str, target: str, flags: MoveFlags
) -> tuple[dict[str, object], str]:
    """Rename or merge. Returns what was done, for --json and as a line."""
    from knnstream_daemon.operations.live import open_pipeline

    is_topic = is_topic_id(label) and not flags.question
    if is_topic and (adopted := _adopt_topic(config, action, label, target, flags)):
        return adopted
    with open_pipeline(config.state) as pipeline:
        model = pipeline.model.of(flags.question)
        plan = model.merge if action == "merged" else model.rename
        event = plan(label, target, secrets.token_hex(8), flags.leave_out or (), flags.only)
        count = len(model.members(event.source))
        line = f"{action} {event.source} -> {event.target} ({counted(count, 'member')})"
        if isinstance(event, Adopt):
            kept = _choose(event.members, event.target, flags)
            members = tuple(each for each in event.members if each.id in kept)
            event = msgspec.structs.replace(event, members=members)
            action, count = "adopted", len(event.members)
            line = f"adopted {counted(count, 'member')} of {event.source} as {event.target}"
        finish(pipeline.curating(event, BY_COMMAND))
    return {"action": action, "label": event.source, "target": event.target, "members": count}, line


def _adopt_topic(
    config: Config, action: str, id: str, target: str, flags: MoveFlags
) -> tuple[dict[str, object], str] | None:
    """None if there is no such topic."""
    from knnstream.pipeline import Pipeline
    from knnstream.rising.adoption import adoption
    from knnstream_daemon.operations.opening import open_state
    from knnstream_daemon.operations.rising import adopt_topic, find_topic

    with open_state(config.state, write=True) as (store, replica):
        if (topic := find_topic(store, replica.model, id)) is None:
            return None
        choice = flags.leave_out or (), flags.only
        events = adoption(replica.model, topic, target, *choice, action == "merged")
        ids, target = {event.id for event in events}, events[0].labels[0]
        kept = _choose([each for each in topic.messages if each.id in ids], target, flags)
        replica.catch_up()  # A message may have been forgotten while the person read.
        events = adoption(replica.model, topic, target, only=kept, origin=BY_COMMAND)
        adopt_topic(store, Pipeline(replica), id, events)
    count = len(events)
    facts = {"action": "adopted", "label": id, "target": target, "members": count}
    return facts, f"adopted {counted(count, 'message')} of {id} as {target}"


def _choose(members: Sequence[Document | TopicMessage], target: str, flags: MoveFlags) -> list[str]:
    """List the members, and return the ids of those that the person keeps."""
    print(*_member_lines(members), sep="\n", file=sys.stderr)
    numbered = {str(number): member.id for number, member in enumerate(members, 1)}
    if flags.yes or not sys.stdin.isatty():
        return list(numbered.values())
    while True:
        answer = typer.prompt("Numbers to leave out", default="", show_default=False, err=True)
        numbers = set(re.findall(r"[^\s,，]+", answer))
        if numbers <= numbered.keys():
            break
        say(f"give numbers from 1 to {len(members)}, or nothing to adopt them all")
    kept = [id for number, id in numbered.items() if number not in numbers]
    question = f"Teach {counted(len(kept), 'member')} as {target}?"
    typer.confirm(printable(question), default=True, abort=True, err=True)
    return kept


def _report(facts: Mapping[str, object], line: str, as_json: bool) -> None:
    if as_json:
        print_json(facts)
    else:
        print(printable(line))


def _tree_lines(categories: Sequence[Category], separator: str) -> Iterator[str]:
    children: dict[str, list[Category]] = {}
    for category in categories:
        children.setdefault(category.label.rpartition(separator)[0], []).append(category)

    def branch(parent: str, indent: str) -> Iterator[str]:
        for category in children.get(parent, ()):
            last = category is children[parent][-1]
            twig, trunk = ("", "") if not parent else ("└── ", "    ") if last else ("├── ", "│   ")
            name = category.label.rpartition(separator)[2]
            name = f"{name}  {category.name}".strip()
            keywords = f": {' '.join(category.keywords)}" if category.keywords else ""
            yield printable(f"{indent}{twig}{name}  ({_size(category)}{keywords})")
            yield from branch(category.label, indent + trunk)

    return branch("", "")


def _summary_lines(category: Category) -> Iterator[str]:
    yield printable(f"{category.label}  ({_size(category)})")
    if category.name:
        yield printable(f"name: {category.name}")
    yield printable(f"keywords: {' '.join(category.keywords)}")


def topic_line(topic: RisingTopic) -> str:
    notes = [counted(topic.size, "message"), *["repeats"] * topic.repeats]
    notes.append(f"{topic.rate:.1%} of all{' at its peak' * (topic.status == 'ended')}")
    notes.append(f"usually {topic.usual_rate:.1%}")
    notes += [f"taught as {topic.adopted_as}"] if topic.adopted_as else []
    return printable(f"{topic.id}  {topic.name}  ({', '.join(notes)})")


def _topic_list_lines(listed: Sequence[RisingTopic]) -> Iterator[str]:
    for status, heading in (("rising", "Rising topics"), ("ended", "Topics that have ended")):
        if lines := [f"  {topic_line(topic)}" for topic in listed if topic.status == status]:
            yield from (f"{heading}:", *lines)


def _topic_summary_lines(topic: RisingTopic) -> Iterator[str]:
    yield topic_line(topic)
    yield printable(f"labels: {', '.join(f'{x} ({n})' for x, n in topic.labels.items()) or 'none'}")


def _member_lines(documents: Sequence[Document | TopicMessage]) -> Iterator[str]:
    for number, document in enumerate(documents, 1):
        text = f"{document.title}: {document.text}" if document.title else document.text
        label = (
            f"  [{document.label}]" if isinstance(document, TopicMessage) and document.label else ""
        )
        yield printable(f"{number:>4}  {document.id}  {shortened(text)}{label}")


def _size(category: Category) -> str:
    if category.kind == "discovered":
        return f"discovered, {counted(category.total, 'text')}"
    own = f", {category.size:,} its own" if 0 < category.size < category.total else ""
    return counted(category.total, "example") + own
