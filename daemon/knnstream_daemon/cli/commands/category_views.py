"""Categories as lines for a terminal."""

from collections.abc import Iterator, Sequence

from knnstream.events import Document
from knnstream.results import Category, RisingTopic, TopicMessage
from knnstream_daemon.cli.terminal import counted, printable, shortened


def tree(categories: Sequence[Category], separator: str) -> Iterator[str]:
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


def summary(category: Category) -> Iterator[str]:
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


def topics(listed: Sequence[RisingTopic]) -> Iterator[str]:
    for status, heading in (("rising", "Rising topics"), ("ended", "Topics that have ended")):
        if lines := [f"  {topic_line(topic)}" for topic in listed if topic.status == status]:
            yield from (f"{heading}:", *lines)


def topic_summary(topic: RisingTopic) -> Iterator[str]:
    yield topic_line(topic)
    yield printable(f"labels: {', '.join(f'{x} ({n})' for x, n in topic.labels.items()) or 'none'}")


def members(documents: Sequence[Document | TopicMessage]) -> Iterator[str]:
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
