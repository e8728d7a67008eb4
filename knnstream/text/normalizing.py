"""Give one spelling to what can be written in several ways."""

import re
import unicodedata
from collections.abc import Callable

import opencc

from knnstream.limits import MAX_TEXT_CHARS
from knnstream.text.characters import SYMBOL_JOINER
from knnstream.unicode_ranges import EMOJI_RANGES

# OpenCC stops at a NUL, and neither it nor rjieba takes half of a surrogate pair.
_UNSAFE = re.compile("[\x00\x1d-\x1f\ud800-\udfff\U000323b0-\U0010ffff]")
_PIECE = 1000
_simplify: Callable[[str], str] = opencc.OpenCC("t2s").convert
# Simplifying is slow, and needless for a text in the characters of GB 2312, but for those that
# OpenCC rewrites alone or in some phrase.
_IN_PHRASES = "覆藉沈哩"
_GB2312 = b"".join(bytes([row, cell]) for row in range(0xB0, 0xF8) for cell in range(0xA1, 0xFF))
_SIMPLIFIED = {each for each in _GB2312.decode("gb2312", "ignore") if _simplify(each) == each}
_EVERYDAY = re.compile(
    f"[\0-\xff\u2010-\u2027、。《》【】{''.join(_SIMPLIFIED - set(_IN_PHRASES))}]*+"
)

# Variants that OpenCC's simplifying leaves, then words of Taiwan and Hong Kong that mean nothing
# else on the mainland. Its own regional tables would also rewrite mainland words such as 文件.
_CHINESE_PAIRS = (
    "帐账 著着 坯坏 妳你 衞卫 牠它 祂他 麽么 裏里 綫线 甚么什么 身分身份 部份部分 纪录记录 "
    "连络联络 连系联系 软体软件 硬体硬件 网路网络 登入登录 简讯短信 资讯信息 讯息信息 萤幕屏幕 "
    "滑鼠鼠标 硬碟硬盘 程式程序 预设默认 连结链接 列印打印 搜寻搜索 视讯视频 当机死机 宽频宽带"
)
_CHINESE_UNCHANGED = (
    "帐篷 蚊帐 著名 著作 著称 显著 名著 原著 专著 编著 巨著 土著 卓著 纪录片 方程式"
)
SPELLINGS = {
    **{pair[: len(pair) // 2]: pair[len(pair) // 2 :] for pair in _CHINESE_PAIRS.split()},
    **{word: word for word in _CHINESE_UNCHANGED.split()},
    **{"伺服器": "服务器", "印表机": "打印机", "记忆体": "内存", "资料库": "数据库"},
    **dict.fromkeys("’‘ʼ", "'"),
    "i\u0307": "i",  # What folding case makes of İ.
}
_SPELLING = re.compile("|".join(sorted(SPELLINGS, key=len, reverse=True)))

_HAS_EMOJI = re.compile(f"[{SYMBOL_JOINER}\u20e3\U0001f1e6-\U0001f3ff]")
# Skin tone, gender and the frame of a keycap do not change what an emoji says.
_EMOJI_STYLE = re.compile(f"(?<=[^\\s])[\U0001f3fb-\U0001f3ff]|{SYMBOL_JOINER}[♀♂]|\u20e3")
_LOOSE_JOINER = re.compile(
    f"(?<![{EMOJI_RANGES}]){SYMBOL_JOINER}|{SYMBOL_JOINER}(?![{EMOJI_RANGES}])"
)
_FLAG = re.compile("([\U0001f1e6-\U0001f1ff])([\U0001f1e6-\U0001f1ff])")

_NEGATED = "do|does|did|is|are|was|were|has|have|had|could|should|would|must|need|ca|wo|sha|ai"
_HAS_CONTRACTION = re.compile(
    r"['`n](?:(?<!n)|not|t(?![a-z])(?:(?<=[odsti]nt)|(?<=[ch]ant)|(?<=[ae]rent|avent)))"
)
_CONTRACTION = re.compile(
    rf"(?<![a-z])(?:(?P<verb>{_NEGATED})n['`]?t|(?P<can>can)not"
    r"|(?P<subject>i|you|we|they|he|she|it|that|there|here|what|who|where|when|why|how"
    r"|could|should|would)['`](?P<ending>m|re|ve|ll|d|s))(?![a-z])"
)
_VERBS = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}
_ENDINGS = {"m": "am", "re": "are", "ve": "have", "ll": "will", "d": "would", "s": "is"}

_ASCII = "".join(map(chr, range(ord(" "), ord("~") + 1)))
_REST_OF_STRETCH = re.compile("[ -~]+")


def normalize(text: str) -> str:
    """Fold width, case, traditional and variant characters, emoji styles and contractions.

    >>> normalize("ＩＰＨＯＮＥ１５帳號無法登入")
    'iphone15账号无法登录'
    >>> normalize("I don’t know, it's 👍🏾")
    'i do not know, it is 👍'
    """
    if not text.isprintable():
        text = _UNSAFE.sub(" ", text)
    if text.isascii():
        text = text.lower()
    else:
        text = text.replace("´", "'")  # It would become a space and an accent.
        text = nfkc(text)[:MAX_TEXT_CHARS].casefold()  # It may have grown eighteenfold.
        if not _EVERYDAY.fullmatch(text):
            text = _plain_emoji(_simplify(text))
        text = _SPELLING.sub(_usual_spelling, text)
    if _HAS_CONTRACTION.search(text):
        text = replace_in_ascii(text, _HAS_CONTRACTION, _CONTRACTION, _written_out)
    return text


def nfkc(text: str) -> str:
    if len(text) > _PIECE:  # Sorting a run of combining marks takes quadratic time.
        return "".join(nfkc(text[at : at + _PIECE]) for at in range(0, len(text), _PIECE))
    # In two steps, since CPython can then skip its slow composing for most Chinese texts.
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text))


def _plain_emoji(text: str) -> str:
    if not _HAS_EMOJI.search(text):
        return text
    text = _LOOSE_JOINER.sub("", _EMOJI_STYLE.sub("", text))
    return _FLAG.sub(rf"\1{SYMBOL_JOINER}\2", text)


def _usual_spelling(match: re.Match[str]) -> str:
    return SPELLINGS[match[0]]


def _written_out(contraction: re.Match[str]) -> str:
    if verb := contraction["verb"] or contraction["can"]:
        return f"{_VERBS.get(verb, verb)} not"
    return f"{contraction['subject']} {_ENDINGS[contraction['ending']]}"


def replace_in_ascii(
    text: str,
    hint: re.Pattern[str],
    pattern: re.Pattern[str],
    replace: Callable[[re.Match[str]], str],
) -> str:
    """As `pattern.sub`, for a pattern that matches printable ASCII and looks one character ahead.

    `hint` is a quick pattern that finds something in each match.

    >>> replace_in_ascii("甲 a1 乙 b2", re.compile("2"), re.compile("[a-z].?"), lambda _: "-")
    '甲 a1 乙 -'
    """
    pieces: list[str] = []
    copied = searched = 0
    while found := hint.search(text, searched):
        start = searched + len(text[searched : found.start()].rstrip(_ASCII))
        rest = _REST_OF_STRETCH.match(text, found.start())
        searched = (rest or found).end()
        for match in pattern.finditer(text, start, searched + 1):
            pieces += text[copied : match.start()], replace(match)
            copied = match.end()
    return "".join(pieces) + text[copied:] if pieces else text
