"""Labels are paths such as 售后/退款. These functions check them and take them apart."""

import functools
import re
import unicodedata
from collections.abc import Iterable

from knnstream.errors import InputError
from knnstream.limits import (
    MAX_CATEGORIES,
    MAX_LABEL_CHARS,
    MAX_LABEL_DEPTH,
    MAX_LABELS_PER_EXAMPLE,
)
from knnstream.unicode_ranges import EMOJI_RANGES, INVISIBLE_RANGES

DISCOVERED_NAME = re.compile(r"new-[0-9a-f]{6}")
_NAME_CHARS = len("new-3fa2c1")
_SPACES = re.compile("[ \xa0\u2000-\u200a\u202f\u205f\u3000]+")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
# Joiners and selectors that change how an emoji, or a word of Persian or Hindi, is drawn stay.
_JOINING_SCRIPTS = "\u0600-\u0dff"
_INVISIBLE = re.compile(
    f"((?<=[{_JOINING_SCRIPTS}])[\u200c\u200d](?=[{_JOINING_SCRIPTS}])"
    f"|(?<=[{EMOJI_RANGES}\u2190-\u25ff©®‼⁉™ℹ㊗㊙])(?:\ufe0f?\u200d(?=[{EMOJI_RANGES}])|\ufe0f)"
    "|\ufe0f(?=\u20e3)|(?<=🏴)[\U000e0020-\U000e007f]+)"
    f"|[{INVISIBLE_RANGES}]"
)


def clean_label(label: str, separator: str) -> str:
    """Drop invisible characters and the spaces around levels, or say why a label is refused.

    >>> clean_label(" 售后 / 退款", "/")
    '售后/退款'
    """
    return trim_label(visible(label), separator)


def visible(label: str) -> str:
    return label if label.isascii() else _INVISIBLE.sub(r"\1", label)


@functools.lru_cache(maxsize=MAX_CATEGORIES)
def trim_label(label: str, separator: str) -> str:
    """Like `clean_label`, but keep invisible characters, which a stored label may hold."""
    if len(label) > MAX_LABEL_CHARS:
        raise InputError(
            f"label is longer than {MAX_LABEL_CHARS} characters",
            "label_too_long",
            most=MAX_LABEL_CHARS,
        )
    levels = [
        _SPACES.sub(" ", level).strip()
        for level in unicodedata.normalize("NFC", label).split(separator)
    ]
    if len(levels) > MAX_LABEL_DEPTH:
        raise InputError(
            f"label {label!r} has more than {MAX_LABEL_DEPTH} levels",
            "label_too_deep",
            most=MAX_LABEL_DEPTH,
        )
    for level in levels:
        if not level:
            raise InputError(f"label {label!r} has an empty level", "empty_level", label=label)
        if _UNPRINTABLE.search(level):
            raise InputError(f"label {label!r} holds a control character", "control_character")
    return separator.join(levels)


def clean_labels(labels: Iterable[str], separator: str) -> tuple[str, ...]:
    """Clean each label of one example and drop repeats."""
    cleaned = tuple(dict.fromkeys(clean_label(label, separator) for label in labels))
    if len(cleaned) > MAX_LABELS_PER_EXAMPLE:
        raise InputError(
            f"labels holds more than {MAX_LABELS_PER_EXAMPLE} labels",
            "too_many_labels",
            most=MAX_LABELS_PER_EXAMPLE,
        )
    return cleaned


def lineage(label: str, separator: str) -> list[str]:
    """Return the path of each level, from the top down to the label itself.

    >>> lineage("a/b/c", "/")
    ['a', 'a/b', 'a/b/c']
    """
    levels = label.split(separator)
    return [separator.join(levels[:depth]) for depth in range(1, len(levels) + 1)]


def is_within(label: str, ancestor: str, separator: str) -> bool:
    """Whether `label` is `ancestor` or lies below it."""
    return label == ancestor or label.startswith(ancestor + separator)


def moved(label: str, source: str, target: str, separator: str) -> str:
    """Where a label is once `source` has moved to `target`. What is there already stays.

    >>> [moved(label, "a", "a/b", "/") for label in ("a", "a/b", "a/c", "z")]
    ['a/b', 'a/b', 'a/b/c', 'z']
    """
    has_arrived = is_within(target, source, separator) and is_within(label, target, separator)
    if has_arrived or not is_within(label, source, separator):
        return label
    return target + label[len(source) :]


def discovered_name(label: str, separator: str) -> str:
    """The discovered category's name in which a label ends, or an empty string.

    >>> discovered_name("售后-new-3fa2c1", "-")
    'new-3fa2c1'
    """
    parent, name = label[:-_NAME_CHARS], label[-_NAME_CHARS:]
    is_a_level = not parent or parent.endswith(separator)
    return name if is_a_level and DISCOVERED_NAME.fullmatch(name) else ""
