"""Find links, e-mail addresses and long numbers. Most differ from one message to the next."""

import re
from itertools import pairwise

from knnstream.text.normalizing import replace_in_ascii

_GONE = "\0"  # Stands where an identifier was, until the words that announce it are gone too.

_URL_PATH = r"(?:[!#-&*-;=?-Z_a-z~|]*[\w/=#&%+-](?<![^!-~])(?:(?<=_)\([A-Za-z_]{1,40}\))?)?"
_HAS_LINK = re.compile(r"[:.@](?:(?<=@)|//|(?<=[wW]{3}\.)|[a-z]{2,3}/|(?<=data:))")
_LINK = re.compile(
    r"(?<![A-Za-z0-9])(?i:(?:https?|s?ftp)://|www\.|data:[a-z]+/)" + _URL_PATH + "|"
    r"(?<![A-Za-z0-9._%+-])(?:(?:mailto:)?[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"
    r"|[A-Za-z0-9.-]+\.(?:com|org|gov|edu|io|co|cn|uk|ly|me|be|gl|app|(?<!asp\.)net)/"
    + _URL_PATH
    + ")"
)
_HAS_DIGITS = re.compile(r"[0-9](?:[0-9]{4}|(?:(?:[-A-Za-z]{0,9}|[. ]|\) ?| \()[0-9]){7})")
# Digits in groups, as in a telephone or card number; or one token, such as ORD-2025-48213.
_NUMBER = re.compile(
    r"(?<![A-Za-z0-9])(?:(?:\+\d{1,3}[ -]?)?(?:\(\d{1,4}\) ?)?\d{2,5}(?:[ .-]\d{2,8}){1,5}"
    r"(?![A-Za-z0-9]|-[A-Za-z0-9])|[#+]?[A-Za-z0-9]+(?:-[A-Za-z0-9]+)*)",
    re.ASCII,
)
_DIGIT_RUN = re.compile(r"[0-9]{6}|#[0-9]{5}")
_LONG_DIGITS = 8

_NOUN = (
    "order|ref|reference|ticket|case|invoice|tracking|transaction|account|customer|booking"
    "|tel|phone|mobile|fax|e-?mail|web|website|link|url|see|screenshot|details|more info"
)
_CHINESE_NOUN = (
    "(?:[订訂运運工]?[单單]|快[递遞][单單]?|流水|交易)[编編]?[号號]|[订訂][单單]|[编編][号號]"
    "|(?:联系|聯繫)?(?:[电電][话話]|手[机機]|方式)[号號]?[码碼]?|[邮郵]箱|[链鏈]接|[网網]址"
    "|[详詳][情见見]{1,2}|截[图圖]"
)
# "Order no. 123" as a clause of its own says nothing. In "Where is order 123?" the noun counts.
_ANNOUNCEMENT = re.compile(
    r"(?:(?:^|(?<=[\n\0.,;!?(\[|。，；！？（【]))[ \t]{0,3}|[ ](?=[A-Z])|(?<=[^ -~])[ ])"
    rf"(?:(?i:(?:my |the )?(?:{_NOUN})(?: (?:number|no|id|ref|reference))?\.?(?: is)?)"
    rf"|(?:我的)?(?:{_CHINESE_NOUN})[是为為]?)"
    r"(?:[ ]?[:：#]+[ ]?|[ ]?(?!\0 ?[a-z\u3400-\u9fff]))(?=\0)"
)
_ANNOUNCEMENT_CHARS = 40
_LEFTOVER = re.compile(
    r"(?=[,， (\[<（【\0])[,，]?[ ]?(?:[(\[<（【]\0+[)\]>）】]|\A\0+:|\0+)(?=(\w?))"
)
_HOST = re.compile(r"(?:[^/]*(@)|[a-z]+://)?(?:www\.)?([^/?#:.]*\.[^/?#:]*[a-z][^/?#:]*)")


def without_identifiers(text: str, found: list[str], announcements: list[str]) -> str:
    """Move the identifiers to `found`, and words such as "Order no." to `announcements`.

    >>> without_identifiers("Where is order 48213377? Details: https://example.com/a?b=1", [], [])
    'Where is order?'
    """

    def take(match: re.Match[str]) -> str:
        is_long = _DIGIT_RUN.search(match[0]) or sum(map(str.isdigit, match[0])) >= _LONG_DIGITS
        if match.re is _NUMBER and not is_long:
            return match[0]
        found.append(match[0])
        return _GONE

    text = replace_in_ascii(text, _HAS_LINK, _LINK, take)
    pieces = replace_in_ascii(text, _HAS_DIGITS, _NUMBER, take).split(_GONE)
    if len(pieces) == 1:
        return text
    for at, (piece, following) in enumerate(pairwise(pieces)):
        start = max(0, len(piece) - _ANNOUNCEMENT_CHARS)
        if announcement := _ANNOUNCEMENT.search(f"{piece}{_GONE}{following[:2]}", start):
            announcements.append(announcement[0])
            pieces[at] = piece[: announcement.start()]
    return _LEFTOVER.sub(lambda gap: gap[1] and " ", _GONE.join(pieces))


def recurring_parts(identifier: str) -> list[str]:
    """What other texts may share: a number as a whole, or the kind of a link and its host.

    >>> recurring_parts("https://help.example.com/a?b=1")
    ['http', 'help.example.com', 'example.com']
    """
    if not (link := _HOST.match(identifier.lower())):
        return [identifier.lower().lstrip("#").replace(" ", "")]
    return ["mailto" if link[1] else "http", link[2], ".".join(link[2].split(".")[-2:])]
