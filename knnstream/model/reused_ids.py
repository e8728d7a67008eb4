"""What happens when an id comes again with another text.

An edit replaces the example. An unrelated text, as from a second producer that numbers its
messages alike, takes over the id, and the example is *displaced*: kept as `ID~HASH`.
"""

import hashlib
import re

from knnstream.events import Document, Learn, Observe
from knnstream.limits import MAX_ID_CHARS, MAX_TEXT_CHARS
from knnstream.side_fields import own_title

Text = Document | Learn | Observe

# In UTF-8 that is five Latin letters, or a Chinese character and most of the next.
_SHINGLE_BYTES = 5
_MIN_OVERLAP = 0.5
_LONGEST_CHANGE = 6  # Bytes in a row: a short word, or two Chinese characters.
# A few words turn up by chance in a much longer text.
_FEW_BYTES, _MUCH_LONGER = 30, 4
_SUFFIX = re.compile("~[0-9a-f]{12}")
_SUFFIX_CHARS = 13


def displaced_id(document: Text) -> str:
    """The id under which this text is kept once an unrelated one has taken its own."""
    content = f"{document.title}\0{document.text}".encode(errors="replace")
    return f"{stem(document.id)}~{hashlib.blake2b(content, digest_size=6).hexdigest()}"


def stem(id: str) -> str:
    """As much of an id as leaves room for the hash."""
    return id[: MAX_ID_CHARS - _SUFFIX_CHARS]


def displaced_from(id: str) -> str:
    """The stem of the id that a displaced example had. For any other example it is empty."""
    return id[:-_SUFFIX_CHARS] if _SUFFIX.fullmatch(id[-_SUFFIX_CHARS:]) else ""


def is_edit(earlier: Text, later: Text) -> bool:
    """Whether one text is found in the other, but for changes of a word or so.

    Sharing most of their words is not enough, as two letters in one template do that.
    It uses no segmenter, so every replica and every version gives the same answer.

    >>> is_edit(Document("1", "退款什么时候到账"), Document("1", "请问退款什么时候能到账？"))
    True
    >>> is_edit(Document("1", "退款什么时候到账"), Document("1", "快递三天没有更新"))
    False
    """
    if (earlier.title, earlier.text) == (later.title, later.text):
        return True
    shorter, longer = sorted(map(_folded, (earlier, later)), key=len)
    if len(shorter) < _FEW_BYTES and len(longer) > _MUCH_LONGER * len(shorter):
        return False
    if len(shorter) < _SHINGLE_BYTES:
        return shorter in longer
    if not _is_within(shorter, longer):
        return False
    for _end in range(2):  # What the two begin and end with may be a template.
        shared = next((at for at, byte in enumerate(shorter) if byte != longer[at]), len(shorter))
        shorter, longer = shorter[shared:][::-1], longer[shared:][::-1]
    return len(shorter) <= _LONGEST_CHANGE or _is_within(shorter, longer)


def _folded(document: Text) -> bytes:
    text = f"{own_title(document.title)} {document.text}"[:MAX_TEXT_CHARS].casefold()
    return " ".join(text.split()).encode(errors="replace")


def _is_within(part: bytes, whole: bytes) -> bool:
    known = set(_shingles(whole))
    found = bytes(each in known for each in _shingles(part))
    too_long_a_gap = bytes(_LONGEST_CHANGE + _SHINGLE_BYTES)
    return sum(found) >= _MIN_OVERLAP * len(found) and too_long_a_gap not in found


def _shingles(text: bytes) -> list[bytes]:
    return [text[at : at + _SHINGLE_BYTES] for at in range(len(text) - _SHINGLE_BYTES + 1)]
