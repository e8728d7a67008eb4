"""Build HTML in which every string is text unless it was built here."""

from collections.abc import Iterable
from html import escape


class Markup(str):
    """A string that is already HTML."""


def tag(name: str, *children: "str | Iterable[str]", **attributes: object) -> Markup:
    """An element. In an attribute's name a last `_` is dropped, and any other becomes `-`.

    >>> tag("td", "<b>", class_='"x"')
    '<td class="&quot;x&quot;">&lt;b&gt;</td>'
    """
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(_attribute(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{join(*children)}</{name}>")


def join(*children: str | Iterable[str]) -> Markup:
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    return Markup("".join(part if isinstance(part, Markup) else escape(part) for part in parts))


def table(head: Iterable[str], rows: Iterable[Iterable[str]], kind: str) -> Markup:
    return tag(
        "table",
        tag("thead", tag("tr", (tag("th", title) for title in head))),
        tag("tbody", (tag("tr", (tag("td", cell) for cell in row)) for row in rows)),
        class_=kind,
    )


def _attribute(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)
