"""Remove what surrounds a message and says nothing of its subject.

Every pattern here is anchored or bounded, so that cleaning takes linear time on any text.
"""

import re

from knnstream.limits import MAX_MESSAGE_BYTES, MAX_TEXT_CHARS
from knnstream.text.cleaning.greetings import GREETING_START, without_greeting
from knnstream.text.cleaning.identifiers import without_identifiers
from knnstream.text.cleaning.markup import without_markup
from knnstream.text.cleaning.quotes import without_quotes
from knnstream.text.cleaning.signatures import SIGNATURE_HINT, without_signature
from knnstream.unicode_ranges import INVISIBLE_RANGES

__all__ = ["clean"]

# A quick test that passes every line with markup, an identifier or a quotation, and few others.
_NOISE_HINT = re.compile(
    rf"[<>＞&@/\[.:：0-9{INVISIBLE_RANGES}-](?:(?<![-.:：0-9])"
    r"|(?<=[0-9])(?:[-. ()A-Za-z]{0,9}[0-9]){4}|(?<=--)|(?<=[wW]{3}\.)|(?<=wrote:)|(?<=道[:：]))"
)


def clean(text: str) -> str:
    """Return the first `MAX_TEXT_CHARS` characters of a text without its packaging.

    That is markup, invisible characters, quoted replies, links, addresses, long numbers, the
    greeting and the signature. Line breaks and sentence punctuation stay. A text that is nothing
    but a greeting or a quotation stays too.

    >>> clean("<p>Hi team,</p><p>My card hasn&#39;t come. Ref: 20481177</p><p>Regards,<br>A.</p>")
    "My card hasn't come."
    >>> clean("客服您好，退款还没到账，订单号：20481177。谢谢！")
    '退款还没到账。'
    """
    if not text.isprintable() or _NOISE_HINT.search(text):
        text = without_markup(text[:MAX_MESSAGE_BYTES])[:MAX_TEXT_CHARS]
        text = without_identifiers(without_quotes(text)).strip()
    elif len(text) > MAX_TEXT_CHARS:
        text = text[:MAX_TEXT_CHARS]
    if GREETING_START.match(text):
        text = without_greeting(text)
    if SIGNATURE_HINT.search(text):
        text = without_signature(text)
    return text
