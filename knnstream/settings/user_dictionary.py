"""Reads a file of the user's own words, in jieba's format."""

import re
from pathlib import Path

from knnstream.errors import SettingsError

# A word, which may hold spaces, then its count and its part of speech. Both are optional.
_ENTRY = re.compile(r"(?P<word>.+?)(?: (?P<count>\d+)(?: [A-Za-z]+)?| [a-z]+)?")
# A space beside a Chinese character means a second word or a remark.
_NOT_IN_A_WORD = re.compile(r'[,，、;；"\x00-\x1f\x7f]|[\u4e00-\u9fff] | [\u4e00-\u9fff]')


def read_words(path: Path) -> list[str]:
    """A count of 0 marks a line that is no word. Other counts, and the tags, are ignored."""
    try:
        lines = path.expanduser().read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise SettingsError(f"model.user_dictionary: {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"model.user_dictionary: {path} is not UTF-8") from None
    words = []
    for number, line in enumerate(lines, 1):
        entry = _ENTRY.fullmatch(" ".join(line.split()))
        if entry is None or line.startswith("# ") or entry["count"] == "0":
            continue
        if stray := _NOT_IN_A_WORD.search(entry["word"]):
            raise SettingsError(
                f"model.user_dictionary: {path}, line {number}: a word cannot hold {stray[0]!r}; "
                "write one word a line, with a space before its count"
            )
        words.append(entry["word"])
    return words
