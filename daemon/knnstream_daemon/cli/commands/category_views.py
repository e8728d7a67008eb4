"""Categories as lines for a terminal."""

from collections.abc import Iterator, Sequence

from knnstream.events import Document
from knnstream.results import Category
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
            keywords = f": {' '.join(category.keywords)}" if category.keywords else ""
            yield printable(f"{indent}{twig}{name}  ({_size(category)}{keywords})")
            yield from branch(category.label, indent + trunk)

    return branch("", "")


def summary(category: Category) -> Iterator[str]:
    yield printable(f"{category.label}  ({_size(category)})")
    yield printable(f"keywords: {' '.join(category.keywords)}")


def members(documents: Sequence[Document]) -> Iterator[str]:
    for number, document in enumerate(documents, 1):
        text = f"{document.title}: {document.text}" if document.title else document.text
        yield printable(f"{number:>4}  {document.id}  {shortened(text)}")


def _size(category: Category) -> str:
    if category.kind == "discovered":
        return f"discovered, {counted(category.total, 'text')}"
    own = f", {category.size:,} its own" if 0 < category.size < category.total else ""
    return counted(category.total, "example") + own
