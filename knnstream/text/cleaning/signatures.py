"""Drop the thanks, the sign-off and the signature with which a message ends."""

import re

from knnstream.text.cleaning.names import MOST_CHARS, is_only_names
from knnstream.text.prior import is_stop_word

_SEARCHED_CHARS = 1500  # From the end. It leaves room for a legal notice.
_NAME_CHARS, _SIGN_OFF_CHARS, _RULE_CHARS, _SIGNATURE_CHARS = 30, 70, 85, 150
_MOST_CLOSINGS = 5

_FORMAL = (
    r"(?:with )?(?:(?:many thanks|thanks|thank you) (?:and|&) )?"
    r"(?:(?:best|kind|kindest|warm|warmest) )?regards|(?:best|warm) wishes|all the best"
    r"|(?:yours )?(?:sincerely|faithfully)(?: yours)?|yours truly|respectfully|cordially|rgds|br"
)
_THANKS = (
    r"(?:(?:many )?thanks|thank you|thx)(?: (?:so|very) much| a lot| again| kindly)?"
    r"(?: in advance)?(?: for (?:your|the|any|all your) (?:help|time|assistance|support|attention)"
    r"(?: and \w{1,12})?(?: in advance)?)?|cheers|warmly|take care|much appreciated"
    r"|(?:best|yours)(?= ?[,\n])"
    r"|(?:i )?(?:really )?appreciate (?:your|the|any) (?:help|time|assistance)"
    r"|have an? \w{1,12} (?:day|week|weekend|evening)"
    r"|(?:i )?look(?:ing)? forward to (?:hearing from you|your (?:reply|response))(?: soon)?"
)
_CHINESE_FORMAL = r"此致\s{0,9}敬[礼禮]|此致|[顺順][祝颂頌][商时時][祺安]|祝好"
_CHINESE_THANKS = (
    "(?:非常|十分|万分)?(?:[谢謝]{2}|多[谢謝]|感[谢謝])(?:[你您][们們]?)?"
    "(?:的?(?:[帮幫]助|支持|配合|解答|[处處]理))?[了啦哈亲親]?|(?:辛苦|麻[烦煩])(?:[你您][们們]?)?[了啦]"
    "|祝[你您]?[^\\W_]{0,4}(?:愉快|[顺順]利)|盼[复覆]|期待[你您][们們]?的回[复覆]"
)
_SIGN_OFF = re.compile(
    r"(?:(?<=[\n.!?。！？…~～)）])[ \t]{0,3}|(?<=[^ -~])[ ,]|(?<=[，；])|[ ](?=[A-Z])"
    rf"|(?<=,)[ ](?=(?i:{_FORMAL}))|(?<=[^ -~说說声聲句])(?=[谢謝]{{2}}.?\W{{0,3}}\Z))"
    rf"(?:(?P<formal>(?i:{_FORMAL})|{_CHINESE_FORMAL})|(?i:{_THANKS})|{_CHINESE_THANKS})"
    r"(?:[ \t]{0,3}(?:[,.!，。！~～\n]|[-–—]|\Z)|[ ](?=[A-Z\u3400-\u9fff]|\w{1,15}( \w{1,15})?\Z))"
    # Any short line that ends in a comma signs off, in whatever language, if a name follows.
    r"|(?<=\n)(?P<unlisted>[A-Z]\w{1,15}(?: \w{1,15}){0,3},[ ]{0,3}\n)"
)
_DELIMITER = re.compile(
    r"(?<![:：])\n--[ ]{0,3}\n|(?P<weak>\n[-_=*—]{2,80}[ ]{0,3}\n"
    r"|(?<=[.!?。！？])\s{1,3}(?:--?|[–—]{1,2}|~)|(?<=[。！？])——)"
)
_RULES = ("--", " -", "\n-", "__", "==", "**", "–", "—", "~")
# After the last sentence: a few words, a comma and a name; or a paragraph of names.
_UNLISTED_CLOSING = re.compile(
    r"[.!?]([ ]{1,3}(?!I\b|My |We )[A-Z][a-z]+(?: [a-z]+){1,3}, (?=[A-Z][^\n.]*\Z)"
    r"|[ ]{0,3}\n\n(?=.+\n.))(?P<names>[^!?]+)\Z"
)
_FOOTER_HINTS = ("Sent ", "Outlook", "我的", "onfidential", "ONFIDENTIAL", "intended", "保密")
# A legal notice, or the line that a mail program adds.
_FOOTER = re.compile(
    r"(?:C(?i:onfidentiality notice)|本(?:电子)?[邮郵]件[^。\n]{0,30}保密"
    r"|(?:This|The (?:information|contents?) [a-z ]{0,20}this) (?:e-?mail|message|communication)"
    r"[^.\n]{0,80}(?:confidential|intended (?:only|solely)))(?!.{0,200}(?:[?？]|\b(?:I|my) ))"
    r"|(?:Sent (?:from|via|with|using)|Get Outlook for) (?:[\w-]{1,15} ){0,3}"
    r"(?:i?[Pp]hone|iPad|iOS|Android|Galaxy|Samsung|Pixel|BlackBerry|[Ss]martphone|[Mm]obile"
    r"|[Dd]evice|[Tt]ablet|Outlook|G?[Mm]ail)(?: [A-Z0-9]\w{0,15}| for){0,3}\.?"
    r"(?=[ ]{0,3}(?:\n|\Z))"
    r"|(?<![\u3400-\u9fff])(?:[发發来來]自|[从從])我的[ \w]{0,12}?(?:iPhone|iPad|手[机機]|[邮郵]箱)"
    r"(?:[发發]送)?(?=\n|\Z)"
)
_POSTSCRIPT = re.compile(
    r"(?<![A-Za-z])(?:P\.? ?S\b|p\.s\b|ps:|BTW\b|Also\b|另外|附言|[补補]充)\.?"
)
_HAS_WORD = re.compile(r"[^\W_]")
# In "OK, thanks" the thanks are the message.
_ACKNOWLEDGEMENT = re.compile(
    r"(?:(?i:ok(?:ay)?|yes|no|great|perfect|got it|understood|all ?right)\b\W{0,3}"
    r"|(?:好的?|嗯|已?收到|明白|知道|了解|不用|可以)了?\W{0,3}){1,3}"
    f"(?=(?i:th)|{_CHINESE_THANKS})"
)
# A quick test that passes every text with a signature, and few others.
SIGNATURE_HINT = re.compile(
    r"[\n.!?)\-–—~A-CFGHKLMRSTWY谢謝祝颂頌致辛烦煩盼待的密。！？]"
    r"(?:(?<![A-Z的])(?<![.!?)。！？-])|(?<=[.!?)。！？-])[^\d]|(?<=\W[A-Z])[a-zHE]|(?<=我的))"
)
_SIGN_OFF_HINTS = (
    *("thank", "thx", "regards", "best", "wishes", "sincerely", "fully", "yours", "cordially"),
    *("cheers", "warmly", "take care", "appreciate", "have a", "forward", "rgds"),
    *("\nbr", ",\n", ", \n"),
)
_CHINESE_SIGN_OFF_HINTS = (*"谢謝祝颂頌盼", "此致", "辛苦", "麻烦", "麻煩", "期待你", "期待您")
_SIGN_OFF_HINT = re.compile("|".join(map(re.escape, _SIGN_OFF_HINTS + _CHINESE_SIGN_OFF_HINTS)))
# In a short text, one search for all the hints is quicker than a search for each.
_ALL_HINTS = (*_FOOTER_HINTS, *_RULES, *_SIGN_OFF_HINTS, *_CHINESE_SIGN_OFF_HINTS, ", ", "\n\n")
_ANY_HINT = re.compile("|".join(re.escape(hint.lower()) for hint in _ALL_HINTS))


def without_signature(text: str) -> str:
    r"""What follows a signed sign-off goes too, up to a postscript. Thanks alone stay.

    >>> without_signature("My card is lost.\nThanks,\nA. Customer\nThis e-mail is confidential.")
    'My card is lost.'
    >>> without_signature("It came. Thanks, but it is broken."), without_signature("Thanks!")
    ('It came. Thanks, but it is broken.', 'Thanks!')
    """
    if len(text) < _SIGNATURE_CHARS and not _ANY_HINT.search(text.lower()):
        return text
    head, text = text[:-_SEARCHED_CHARS], text[-_SEARCHED_CHARS:]
    for _ in range(_MOST_CLOSINGS):
        start = _closing_start(text)
        if start is None:
            break
        postscript = _POSTSCRIPT.search(text, start)
        text = text[:start].rstrip() + (f"\n{text[postscript.end() :]}" if postscript else "")
    return head + text


def _closing_start(text: str) -> int | None:
    """Where the outermost closing begins. Some of the message must come before it."""
    acknowledged = _ACKNOWLEDGEMENT.match(text)
    if not (first_word := _HAS_WORD.search(text, acknowledged.end() if acknowledged else 0)):
        return None
    earliest = first_word.end()
    if _holds(text, _FOOTER_HINTS) and (footer := _FOOTER.search(text, earliest)):
        return footer.start()
    # Only names may follow a weak delimiter, so it is near the end.
    start = earliest if "\n--" in text else max(earliest, len(text) - MOST_CHARS - _RULE_CHARS)
    for delimiter in _DELIMITER.finditer(text, start) if _holds(text[start:], _RULES) else ():
        if not delimiter["weak"] or is_only_names(text[delimiter.end() :]):
            return delimiter.start()
    if (hint := _first_sign_off_hint(text.lower())) is not None:
        for sign_off in _SIGN_OFF.finditer(text, max(earliest, hint - _SIGN_OFF_CHARS)):
            if _ends_message(sign_off):
                return sign_off.start()
    unlisted = _UNLISTED_CLOSING.search(text, max(earliest, len(text) - _SIGNATURE_CHARS))
    return unlisted.start(1) if unlisted and is_only_names(unlisted["names"]) else None


def _first_sign_off_hint(lowered: str) -> int | None:
    if lowered.isascii():  # The pattern would stop at nearly every letter.
        found = [lowered.find(hint) for hint in _SIGN_OFF_HINTS if hint in lowered]
        return min(found, default=None)
    hint = _SIGN_OFF_HINT.search(lowered)
    return hint.start() if hint else None


def _holds(text: str, pieces: tuple[str, ...]) -> bool:
    return bool([piece for piece in pieces if piece in text])  # Quicker than any().


def _ends_message(sign_off: re.Match[str]) -> bool:
    text, end = sign_off.string, sign_off.end()
    rest = _POSTSCRIPT.split(text[end:], maxsplit=1)[0].strip()
    if is_only_names(rest):
        return True
    if sign_off["unlisted"]:
        return False
    if sign_off[0].islower() and 0 < len(words := rest.split()) <= 2:  # "thanks, kim"
        is_plain = all(word.isalpha() and not is_stop_word(word) for word in words)
        return is_plain and is_only_names(rest.title())
    # A letter's closing vouches for all that follows the name, such as a company's footer.
    next_line = rest.partition("\n")[0]
    if sign_off["formal"]:
        return len(next_line) < _NAME_CHARS or is_only_names(re.split("[,.|]", rest)[0])
    ends_line = "\n" in text[end - 1 : end + 1]
    return not _HAS_WORD.search(rest) or (ends_line and is_only_names(next_line))
