"""Reduce HTML, XML and BBCode to their text and links, and drop characters that cannot be seen.

An HTML parser would also swallow plain text such as `List<String>` or `a<b`. Here a tag counts
only if it is closed somewhere, has attributes, or is one of those that HTML leaves open.
"""

import html
import re

from knnstream.text.characters import SYMBOL_JOINER
from knnstream.unicode_ranges import EMOJI_RANGES, INVISIBLE_RANGES

_TAG = re.compile(
    r"""<(/?)([A-Za-z][\w:.-]{0,40})(\s(?:[^<>"]|"[^<"]*")*|/)?>"""
    r"|\[(/?)([A-Za-z]{1,10})(=[^\[\]]*)?\]"
)
_COMMENT = re.compile(r"<!--.*?(?:(-->)|\Z)", re.DOTALL)
# Declarations, and the mentions of Slack and Discord.
_DECLARATION = re.compile(r"<!\[CDATA\[|\]\]>|<(?:![A-Za-z\[]|\?xml)[^<>]*>|<@!?[A-Z0-9]{6,20}>")
_CODE = re.compile(r"```[^`]*```|`[^`\n]*`|(?:(?<=<code>)|(?<=<pre>))[^<]+")
_ANGLE_BRACKET = re.compile("[<>]|&[lg]t;")
_ATTRIBUTE = re.compile(r"""=\s?["']|\A\s+[\w:-]+=[\w#/]|/\Z""")
_TARGET = re.compile(r"""https?://[^\s"']+""")
_PAGE = re.compile(r"\s*<(?i:[!?]|(?:html|head|style|body|div|p|br|span|table|img|a)\b)")
_HAS_WORD = re.compile(r"[^\W_]|[^\0-\xff]")
_MARKDOWN_IMAGE = re.compile(r"!\[[^\[\]\n]*\]\([^()\[\s]*\)|\[(?:image|cid):[^\[\]\n]*\]")
_ENTITY = re.compile(r"&(?:amp;)*#?\w{1,32};")
_LEFT_OPEN = frozenset({"br", "hr", "p", "li", "td", "tr", "wbr", "html", "body"})
_HIDDEN = frozenset({"head", "style", "script", "template", "svg", "img"})
_QUOTES = frozenset({"blockquote", "quote"})
_WITHIN_A_LINE = re.compile(
    "[abisuq]|em|strong|span|font|mark|small|big|su[bp]|code|ins|del|abbr|wbr|url|color|size"
)
_INVISIBLE = re.compile(f"[{INVISIBLE_RANGES}]")
_TERMINAL_COLOR = re.compile(r"\x1b\[[0-9;]*m")
_EMOJI = re.compile(f"[{EMOJI_RANGES}]")
_INDENT = re.compile(r"\n\s+")


def without_markup(text: str) -> str:
    """The text that a reader would see.

    >>> without_markup("<style>p {}</style><p>Re&shy;fund <b>me</b> a List<String></p>").strip()
    'Refund me a List<String>'
    """
    text = _visible(text)
    if "`" in text or "<code>" in text or "<pre>" in text:
        text = _CODE.sub(lambda code: _ANGLE_BRACKET.sub(" ", code[0]), text)
    rest = _without_tags(text)
    # XML that says it all in its attributes, or a lone script, is the message.
    if rest != text and not _HAS_WORD.search(rest) and not _PAGE.match(text):
        return text
    text = rest
    if "&" in text:  # Tags may have been escaped on their way.
        text = _without_tags(_visible(_ENTITY.sub(_character, text)))
    return _MARKDOWN_IMAGE.sub(" ", text) if "[" in text else text


def _character(entity: re.Match[str]) -> str:
    return html.unescape("&" + (entity[0][1:].replace("amp;", "") or "amp;"))


def _visible(text: str) -> str:
    text = "\n".join(text.splitlines())
    for space in "\xa0\u3000\0":
        text = text.replace(space, " ")
    if "\x1b" in text:
        text = _TERMINAL_COLOR.sub("", text)
    return text if text.isascii() else _INVISIBLE.sub(_joiner_of_emoji, text)


def _joiner_of_emoji(match: re.Match[str]) -> str:
    is_needed = match[0] == SYMBOL_JOINER and _EMOJI.match(match.string, match.end())
    return SYMBOL_JOINER if is_needed else ""


def _without_tags(text: str) -> str:
    if "<" not in text and "[/" not in text:
        return text
    text = _DECLARATION.sub("", _COMMENT.sub(lambda found: "" if found[1] else found[0], text))
    tags = [(tag, *_parts(tag)) for tag in _TAG.finditer(text)]
    last_closed = {name: tag.start() for tag, closes, name, _ in tags if closes}
    pieces, position, hidden_by, quotes = [], 0, "", 0
    for tag, closes, name, attributes in tags:
        is_closed = last_closed.get(name, -1) >= tag.start()
        stands_alone = name in _LEFT_OPEN or _ATTRIBUTE.search(attributes)
        if not (is_closed or (stands_alone and tag[0][0] == "<")):
            continue
        if not hidden_by:
            piece = text[position : tag.start()]
            pieces.append(piece.replace("\n", "\n> ") if quotes else piece)
        position = tag.end()
        if closes and name == hidden_by:
            hidden_by = ""
        elif not hidden_by and not closes and is_closed and name in _HIDDEN:
            hidden_by = name
        elif name in _QUOTES and is_closed:
            quotes = max(0, quotes + (-1 if closes else 1))
        if name in ("a", "url") and not hidden_by and (target := _TARGET.search(attributes)):
            pieces.append(f" {target[0]} ")
        if not _WITHIN_A_LINE.fullmatch(name):
            pieces.append("\n> " if quotes else "\n")
    return _INDENT.sub("\n", "".join(pieces) + text[position:]) if position else text


def _parts(tag: re.Match[str]) -> tuple[bool, str, str]:
    """Whether the tag closes an element, its name, and its attributes."""
    return bool(tag[1] or tag[4]), (tag[2] or tag[5]).lower(), tag[3] or tag[6] or ""
