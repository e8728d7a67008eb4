"""Drop links, e-mail addresses and long numbers: they differ from one message to the next."""

import hashlib
import re
import string

from knnstream.text.stretches import replace_in_ascii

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
# The code of an error recurs, and may be all that tells two categories apart.
_ERROR_CODE = re.compile(r"0x|CVE-|KB\d", re.IGNORECASE)
_ERROR_BEFORE = re.compile(
    r"(?:err(?:or|no)(?:[ _]?code)?|(?:status|exit|return|response)[ _]?code"
    r"|[错錯][误誤]代?[码碼]?|[报報][错錯]|(?:[状狀][态態]|返回)[码碼])[是为為]?\W{0,3}\Z",
    re.IGNORECASE,
)
_ROUND_AMOUNT = re.compile(r"[1-9][0-9]{1,3}0{4,5}")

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
    rf"|(?:我的)?(?:{_CHINESE_NOUN})[是为為]?)[ :：#]{{0,4}}\Z"
)
_ANNOUNCEMENT_CHARS = 40
_GOES_ON = re.compile(r" ?[a-z\u3400-\u9fff]")
_LEFTOVER = re.compile(r"[,，]?[ ]?(?:[(\[<（【]\0+[)\]>）】]|\0+)")
_HAS_WORD = re.compile(r"[^\W_]|[\u2190-\u2bff\U0001f000-\U0001faff]")


def without_identifiers(text: str) -> str:
    """
    >>> without_identifiers("Where is order 48213377? Details: https://example.com/a?b=1")
    'Where is order? '

    A text of identifiers alone gets a word for each, so that it matches only its own copies.

    >>> without_identifiers("https://example.com/a") == without_identifiers("https://example.com/b")
    False
    """
    found: list[str] = []

    def take(match: re.Match[str]) -> str:
        found.append(match[0])
        return _GONE

    def take_number(match: re.Match[str]) -> str:
        return take(match) if _is_identifier(match) else match[0]

    rest = replace_in_ascii(text, _HAS_LINK, _LINK, take)
    rest = replace_in_ascii(rest, _HAS_DIGITS, _NUMBER, take_number)
    if not found:
        return text
    for kept in (_without_announcements(rest), rest):
        if _HAS_WORD.search(kept):
            lines = kept.splitlines(keepends=True)
            return "".join([_LEFTOVER.sub(_gap, each) if _GONE in each else each for each in lines])
    return " ".join(map(_opaque_word, found))


def _is_identifier(number: re.Match[str]) -> bool:
    token, start = number[0], number.start()
    if len(token) < 6 or _ERROR_CODE.match(token) or _ROUND_AMOUNT.fullmatch(token):
        return False
    is_long = _DIGIT_RUN.search(token) or sum(map(str.isdigit, token)) >= _LONG_DIGITS
    return bool(is_long) and not _ERROR_BEFORE.search(number.string, max(0, start - 20), start)


def _without_announcements(text: str) -> str:
    pieces = text.split(_GONE)
    for place, piece in enumerate(pieces[:-1]):
        start = max(0, len(piece) - _ANNOUNCEMENT_CHARS)
        if announcement := _ANNOUNCEMENT.search(piece, start):
            is_subject = announcement[0].strip().isalpha() and _GOES_ON.match(pieces[place + 1])
            if not is_subject:
                pieces[place] = piece[: announcement.start()]
    return _GONE.join(pieces)


def _gap(leftover: re.Match[str]) -> str:
    following = leftover.string[leftover.end() : leftover.end() + 1]
    return "" if following and not following.isalnum() else " "


def _opaque_word(identifier: str) -> str:
    digest = hashlib.blake2s(identifier.encode(errors="replace"), digest_size=12).digest()
    return "".join(string.ascii_lowercase[byte % 26] for byte in digest)
