"""Drop the thanks, the sign-off and the signature with which a message ends."""

import re

_SEARCHED_CHARS = 1500  # From the end. It leaves room for a legal notice.
_MOST_CLOSINGS = 5

_FORMAL = (
    r"(?:with )?(?:(?:many thanks|thanks|thank you) (?:and|&) )?"
    r"(?:(?:best|kind|kindest|warm|warmest) )?regards|(?:best|warm) wishes|all the best"
    r"|(?:yours )?(?:sincerely|faithfully)(?: yours)?|yours truly|respectfully|cordially"
)
_THANKS = (
    r"(?:(?:many )?thanks|thank you|thx)(?: (?:so|very) much| a lot| again| kindly)?"
    r"(?: in advance)?(?: for (?:your|the|any|all your) (?:help|time|assistance|support|attention)"
    r"(?: and \w{1,12})?(?: in advance)?)?|cheers|best|yours|warmly|take care|much appreciated"
    r"|have an? \w{1,12} (?:day|week|weekend|evening)"
    r"|(?:i )?look(?:ing)? forward to (?:hearing from you|your (?:reply|response))(?: soon)?"
)
_CHINESE_FORMAL = r"此致\s{0,9}敬[礼禮]|此致|[顺順][祝颂頌][商时時][祺安]|祝好"
_CHINESE_THANKS = (
    "(?:非常|十分|万分)?(?:[谢謝]{2}|多[谢謝]|感[谢謝])(?:[你您][们們]?)?"
    "(?:的?(?:[帮幫]助|支持|配合|解答|[处處]理))?[了啦哈]?|(?:辛苦|麻[烦煩])(?:[你您][们們]?)?[了啦]"
    "|祝[你您]?[^\\W_]{0,4}(?:愉快|[顺順]利)|盼[复覆]|期待[你您][们們]?的回[复覆]"
)
_SIGN_OFF = re.compile(
    r"(?:(?<=[\n.!?。！？…~～)）])[ \t]{0,3}|(?<=[^ -~])[ ,]|(?<=[，；])|[ ](?=[A-Z]))"
    rf"(?:(?P<formal>(?i:{_FORMAL})|{_CHINESE_FORMAL})|(?i:{_THANKS})|{_CHINESE_THANKS})"
    r"(?:[ \t]{0,3}(?:[,.!，。！~～\n]|[-–—]|\Z)|[ ](?=[A-Z\u3400-\u9fff]))"
    # Any short line that ends in a comma signs off, in whatever language, if a name follows.
    r"|(?<=\n)(?P<unlisted>[A-Z]\w{1,15}(?: \w{1,15}){0,3},[ ]{0,3}\n)"
)
_DELIMITER = re.compile(
    r"\n--[ ]{0,3}\n|(?P<weak>\n[-_=*—]{2,80}[ ]{0,3}\n|(?<=[.!?。！？])\s{1,3}(?:--?|[–—]{1,2}|~)"
    r"|(?<=[。！？])——)"
)
_DEVICE = re.compile(
    r"(?:Sent (?:from|via|with|using)|Get Outlook for) (?:[\w-]{1,15} ){0,3}"
    r"(?:i?[Pp]hone|iPad|iOS|Android|Galaxy|Samsung|Pixel|BlackBerry|[Ss]martphone|[Mm]obile"
    r"|[Dd]evice|[Tt]ablet|Outlook|G?[Mm]ail)(?: [A-Z0-9]\w{0,15}| for){0,3}\.?"
    r"(?=[ ]{0,3}(?:\n|\Z))"
    r"|(?:[发發来來]自|[从從])我的[ \w]{0,12}?(?:iPhone|iPad|手[机機]|[邮郵]箱)"
    r"(?:[发發]送)?(?=\n|\Z)"
)
_POSTSCRIPT = re.compile(
    r"(?<![A-Za-z])(?:P\.? ?S\b|p\.s\b|ps:|BTW\b|Also\b|另外|附言|[补補]充)\.?"
)
_SURNAMES = (
    "王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫马馬朱胡郭何高林罗羅郑鄭梁宋唐许許韩韓冯馮邓鄧曹彭曾肖田"
    "董袁潘蒋蔣蔡余杜叶葉程苏蘇魏吕呂丁任沈姚卢盧姜崔钟鍾谭譚陆陸汪范金石廖贾夏韦方白邹孟熊秦邱江尹薛"
)
_CHINESE_NAME = re.compile(
    rf"[小老]?[{_SURNAMES}]\w{{0,2}}(?:敬上)?|\w{{0,16}}"
    r"(?:先生|女士|小姐|[经經]理|主管|[总總][监監]|公司|集[团團]|中心|部|敬上)"
)
_NAME_PARTS = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")
_PARTICLES = frozenset(["of", "and", "at", "the", "for", "de", "van", "von", "der", "s"])
_MOST_NAME_PARTS = 24
_HAS_WORD = re.compile(r"[^\W_]")
# A quick test that passes every text with a signature, and few others.
SIGNATURE_HINT = re.compile(
    r"[\n.!?)\-–—~A-HJ-Z谢謝祝颂頌致辛烦煩盼待的。！？]"
    r"(?:(?<![A-Z的])(?<![.!?)。！？-])|(?<=[.!?)。！？-])[^\d]|(?<=\W[A-Z])[a-zHE]|(?<=我的))"
)
_SIGN_OFF_HINTS = (
    *("thank", "thx", "regards", "best", "wishes", "sincerely", "fully", "yours", "cordially"),
    *("cheers", "warmly", "take care", "appreciated", "have a", "forward", ",\n", ", \n"),
    *"谢謝祝颂頌致辛烦煩盼待",
)


def without_signature(text: str) -> str:
    r"""What follows a signed sign-off goes too, up to a postscript. Thanks alone stay.

    >>> without_signature("My card is lost.\nThanks,\nA. Customer\nThis e-mail is confidential.")
    'My card is lost.'
    >>> without_signature("It came. Thanks, but it is broken."), without_signature("Thanks!")
    ('It came. Thanks, but it is broken.', 'Thanks!')
    """
    head, text = text[:-_SEARCHED_CHARS], text[-_SEARCHED_CHARS:]
    for _ in range(_MOST_CLOSINGS):
        start = _closing_start(text)
        if start is None:
            break
        postscript = _POSTSCRIPT.search(text, start)
        text = text[:start].rstrip() + (f"\n{text[postscript.end() :]}" if postscript else "")
    return head + text


def _closing_start(text: str) -> int | None:
    first_word = _HAS_WORD.search(text)
    if not first_word:
        return None
    has_device = "Sent " in text or "Outlook" in text or "我的" in text
    if has_device and (device := _DEVICE.search(text, first_word.end())):
        return device.start()
    has_rule = any(map(text.__contains__, ("--", " -", "\n-", "__", "==", "**", "–", "—", "~")))
    for delimiter in _DELIMITER.finditer(text, first_word.end()) if has_rule else ():
        if not delimiter["weak"] or _is_signed(text[delimiter.end() :]):
            return delimiter.start()
    if not any(map(text.lower().__contains__, _SIGN_OFF_HINTS)):
        return None
    for sign_off in _SIGN_OFF.finditer(text, first_word.end()):
        rest = _POSTSCRIPT.split(text[sign_off.end() :], maxsplit=1)[0].strip()
        if _is_signed(rest) or not (_HAS_WORD.search(rest) or sign_off["unlisted"]):
            return sign_off.start()
        # A letter's closing vouches for all that follows the name, such as a company's footer.
        next_line = rest.partition("\n")[0]
        if sign_off["formal"] and (len(next_line) < 30 or _is_signed(re.split("[,.|]", rest)[0])):
            return sign_off.start()
        ends_line = sign_off[0].endswith("\n") or text.startswith("\n", sign_off.end())
        if ends_line and not sign_off["unlisted"] and _is_signed(next_line):
            return sign_off.start()
    return None


def _is_signed(text: str) -> bool:
    """Whether a text holds only names, titles and companies, as a signature does."""
    parts = _NAME_PARTS.findall(text)
    is_a_shout = len(parts) > 1 and text.isupper()
    if not 0 < len(parts) <= _MOST_NAME_PARTS or is_a_shout or "?" in text or "？" in text:
        return False
    return parts[0] not in _PARTICLES and all(
        part[0].isupper() or part in _PARTICLES or _CHINESE_NAME.fullmatch(part) for part in parts
    )
