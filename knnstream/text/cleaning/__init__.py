"""Tell the sender's own words from what surrounds them.

Each step is a guess, so only markup is thrown away. The rest is set aside, and still gives
features. Every pattern here is anchored or bounded, so that any text takes linear time.
"""

import re

from msgspec import Struct

from knnstream.limits import MAX_MESSAGE_BYTES, MAX_TEXT_CHARS
from knnstream.text.cleaning.courtesies import (
    GREETING_START,
    NOTE_WORDS,
    SIGNATURE_HINT,
    without_greeting,
    without_signature,
)
from knnstream.text.cleaning.identifiers import without_identifiers
from knnstream.text.cleaning.markup import without_markup
from knnstream.text.cleaning.quotes import own_passages
from knnstream.unicode_ranges import INVISIBLE_RANGES

# A quick test that passes every line with markup, an identifier or a quotation, and few others.
_NOISE_HINT = re.compile(
    rf"[<>＞&@/\[.:：0-9{INVISIBLE_RANGES}-](?:(?<![-.:：0-9])"
    r"|(?<=[0-9])(?:[-. ()A-Za-z]{0,9}[0-9]){4}|(?<=--)|(?<=[wW]{3}\.)|(?<=wrote:)|(?<=道[:：]))"
)
# The same for the start of a quotation, a header or a signature that may hold the request.
DOUBT_HINT = re.compile(
    r"[<>＞@q:：,T-](?:(?<![q:：,T-])|(?<=T)h[ia]|(?<=--|\[q|[em]:|[道人][:：])|(?<=[,:]) ?\r?\n)"
)
_LONGEST_NOTE = 50  # Bytes besides NOTE_WORDS. A shorter text only points at a quoted mail.
NOTE_CHARS = 400  # The longest such note, with those words, a greeting and a signature.
_DEEPEST = 4  # Quotations within quotations.


class Parts(Struct, gc=False):
    own: str
    identifiers: list[str] = []  # Links, e-mail addresses and long numbers.
    doubtful: list[str] = []  # It may yet hold the request: a quoted mail, text below a name.
    aside: list[str] = []  # Greetings, mail headers, signatures.

    def as_text(self, own: str, *left_out: str) -> str:
        """A text that splits into these other own words, and still holds all the rest."""
        aside = " ".join(" ".join([*left_out, *self.doubtful, *self.aside]).split())
        return f"{own}\n{', '.join(self.identifiers)}\n-- \n{aside}"


def split(text: str) -> Parts:
    r"""Sort the first `MAX_TEXT_CHARS` characters that are no markup.

    A text that is nothing but a greeting or a quotation has that as its own words.

    >>> split("Hi, <b>it</b> fails: AB123456\n> Try again.")
    Parts(own='it fails:', identifiers=['AB123456'], doubtful=['Try again.'], aside=['Hi, '])
    """
    parts = Parts(text[:MAX_TEXT_CHARS])
    if not text.isprintable() or _NOISE_HINT.search(text):
        return _split_mail(without_markup(text[:MAX_MESSAGE_BYTES])[:MAX_TEXT_CHARS], parts)
    if GREETING_START.match(text) or SIGNATURE_HINT.search(text):
        parts.own = _message(parts.own, True, parts) or parts.own
    return parts


def clean(text: str) -> str:
    """The sender's own words, with their line breaks and punctuation. If none, its identifiers.

    >>> clean("<p>Hi team,</p><p>My card hasn&#39;t come. Ref: 20481177</p><p>Regards,<br>A.</p>")
    "My card hasn't come."
    >>> clean("客服您好，退款还没到账，订单号：20481177。谢谢！")
    '退款还没到账。'
    """
    parts = split(text)
    return parts.own or " ".join(parts.identifiers)


def other_readings(text: str) -> list[str]:
    """If a part is `doubtful`, two texts: one adds it to the own words, and one has it alone."""
    if not (parts := split(text)).doubtful:
        return []
    own, doubtful, parts.doubtful = parts.own, "\n".join(parts.doubtful), []
    quoted = _split_mail(doubtful, parts).own
    return [parts.as_text(f"{own}\n{quoted}"), parts.as_text(quoted, own)]


def _split_mail(text: str, parts: Parts, depth: int = 0) -> Parts:
    quoted: list[str] = []
    own: list[str] = []
    for passage in own_passages(text, quoted, parts.doubtful, parts.aside):
        passage = without_identifiers(passage, parts.identifiers, parts.aside).strip()
        if own and not _said(own[-1]):
            parts.aside.append(own.pop())
        own.append(_message(passage, not own, parts))
    parts.own, quotation = "\n".join(own).strip(), "\n".join(quoted).strip()
    if quotation and depth < _DEEPEST and not _said(parts.own):
        parts.aside.append(parts.own)
        return _split_mail(quotation, parts, depth + 1)
    parts.doubtful += [quotation] if quotation else []
    if parts.doubtful and _said(parts.own) > _LONGEST_NOTE:
        parts.aside, parts.doubtful = parts.aside + parts.doubtful, []
    elif not parts.own and not parts.identifiers:
        parts.own, parts.doubtful = "\n".join(parts.doubtful or parts.aside), []
    return parts


def _said(text: str) -> int:
    """How many bytes a passage holds besides words such as "FYI, see below"."""
    return len(NOTE_WORDS.sub("", text[:NOTE_CHARS]).encode(errors="replace"))


def _message(passage: str, is_first: bool, parts: Parts) -> str:
    rest = without_greeting(passage, parts.aside) if GREETING_START.match(passage) else passage
    greeting = passage[: len(passage) - len(rest)] if is_first else ""
    return without_signature(rest, is_first, parts.doubtful, parts.aside) or greeting
