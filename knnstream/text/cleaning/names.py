"""Tell the names, titles and companies of a signature from the words of a message."""

import re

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
# Capitals, or a first character that is also a surname, make no name of a text with these.
_OF_A_MESSAGE = re.compile(
    r"\b(?i:but|still|not|please|my|is|need(?:ed)?|wrong|broken|urgent|cancel|refund)\b"
    "|[我你您请請要帮幫找了不没沒吗嗎呢错錯退?？]"
)
_MOST_NAME_PARTS, MOST_CHARS = 24, 400


def is_only_names(text: str) -> bool:
    """Whether a text holds only names, titles and companies, as a signature does.

    >>> is_only_names("A. Customer, Head of Sales"), is_only_names("but it is broken")
    (True, False)
    """
    if len(text) > MOST_CHARS:
        return False
    parts = _NAME_PARTS.findall(text)
    is_a_shout = len(parts) > 1 and text.isupper()
    if not 0 < len(parts) <= _MOST_NAME_PARTS or is_a_shout or _OF_A_MESSAGE.search(text):
        return False
    return parts[0] not in _PARTICLES and all(
        part[0].isupper() or part in _PARTICLES or _CHINESE_NAME.fullmatch(part) for part in parts
    )
