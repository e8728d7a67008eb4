"""Drop the earlier messages that a reply quotes, and the headers of e-mails."""

import re

# What the sender leads up to, as in "I get this:", is part of the message. A line with an address
# or a year is rather an attribution in another language.
_QUOTED_LINES = re.compile(
    r"^(?P<shown>(?![ \t]*[>＞]|.*(?:@|\d{4})).*[:：][ ]?\n\n?(?:[ \t]*[>＞].*\n?)+)"
    r"|^[ \t]*[>＞](?![\d=_.<]).*\n?",
    re.MULTILINE,
)
_HAS_QUOTED_LINE = re.compile(r"\n[ \t]*[>＞]")
_QUOTE_MARKS = re.compile(r"^[ \t>＞]+", re.MULTILINE)
# "On 5 May, X wrote:". Its date or address tells it from a sentence of the message itself.
_ATTRIBUTION = re.compile(
    r"(?:\bOn (?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec|\d)"
    r"(?=.{0,40}?(?:\d{3}|[:/.]\d|\d[ \w]{0,10},))"
    r"(?:(?!\bOn ).){0,150}?\n?.{0,60}?\bwrote:"
    r"|[在于於] ?\d{4}[-/年].{0,150}?[写寫]道[:：]"
    r"|^.{0,80}@.{0,100}?(?:\bwrote:|[写寫]道[:：])"
    r"|^.{1,60}(?:\bwrote:|[写寫]道[:：])(?=\s{1,4}>))",
    re.MULTILINE,
)
_RULE = r"[-_=—]{2,40} ?"
_ORIGINAL = re.compile(rf"{_RULE}(?i:original message|原始?[邮郵]件|回复的原邮件) ?{_RULE}")
_FORWARDED = re.compile(
    rf"(?:{_RULE})?(?:Forwarded [Mm]essage|Begin forwarded message:|转发的?邮件) ?(?:{_RULE}|$)",
    re.MULTILINE,
)
_FIELD = "From|Sent|Date|To|Cc|Reply-To|[发發寄]件[人者]|[发發]送[时時][间間]|日期|收件[人者]|抄送"
_SUBJECT = "Subject|主[题題旨]"
# Mail headers name a sender and then a date or a subject, which "From: London / To: Paris" lacks.
_HEADERS = re.compile(
    rf"^\*{{0,2}}(?:From|[发發寄]件[人者])[:：].*\n(?:\*{{0,2}}(?:{_FIELD})[:：].*\n){{0,6}}"
    rf"\*{{0,2}}(?:(?:{_SUBJECT})[:：]|(?:Sent|[发發]送[时時][间間])[:：].*)",
    re.MULTILINE,
)
_HEADER_LINE = re.compile(rf"^\*{{0,2}}(?:(?:{_FIELD})[:：].*|(?:{_SUBJECT})[:：])", re.MULTILINE)
_HAS_WORD = re.compile(r"[^\W_]")


def without_quotes(text: str) -> str:
    r"""Keep what the sender wrote or forwarded. If that is nothing, keep what was quoted.

    >>> without_quotes("Still broken.\nOn 5 May 2025, Support wrote:\n> Try again.").strip()
    'Still broken.'
    """
    own = _before_quotation(text)
    if (">" in own or "＞" in own) and _HAS_QUOTED_LINE.search(f"\n{own}"):
        own = _QUOTED_LINES.sub(r"\g<shown>", own)
    if own != text and not _HAS_WORD.search(own):
        own = _ORIGINAL.sub("", _ATTRIBUTION.sub("", text))
        own = _QUOTE_MARKS.sub("", own) if _HAS_WORD.search(own) else own
    if _has_headers(own):
        own = _HEADER_LINE.sub("", _FORWARDED.sub("", own))
    return own


def _before_quotation(text: str) -> str:
    """Cut at the header of a quotation, unless its lines are marked and an answer may follow."""
    has_original = "邮件" in text or "郵件" in text or "riginal" in text
    if has_original and (original := _ORIGINAL.search(text)):
        text = text[: original.start()]
    has_attribution = "wrote:" in text or "写道" in text or "寫道" in text
    if has_attribution and (header := _ATTRIBUTION.search(text)):
        before, after = text[: header.start()], text[header.end() :].lstrip()
        text = f"{before}\n{_ATTRIBUTION.sub('', after)}" if after.startswith(">") else before
    if _has_headers(text):
        for headers in _HEADERS.finditer(text):
            before = text[: headers.start()]
            if _HAS_WORD.search(before):
                return text if _FORWARDED.search(before) else before
    return text


def _has_headers(text: str) -> bool:
    return ("From:" in text or "件人" in text or "件者" in text) and bool(_HEADERS.search(text))
