"""Find the earlier messages that a mail quotes. Headers are known by shape, in any language."""

import re
from itertools import takewhile

_MARK = re.compile(r"[ \t]*[>＞](?![\d=_.<]) ?")
_HAS_ADDRESS = re.compile(r"\w@[\w-]+\.\w").search
_HAS_DATE = re.compile(
    r"\d:\d\d|\d[-/.]\d\d?[-/.]\d|\d\W{0,2}[^\W\d]{0,20}\W{0,2}(?:19|20)\d\d|\d{4} ?[年년]"
).search
_HAS_WROTE = re.compile(
    r"\b(?:wrote|writes|schrieb|écrit|escribió|escreveu|scritto|schreef|skrev|napisał)\b|[写寫]道"
).search
# A reply's header in a mail that has lost its line ends. Before a quote mark it is a sentence.
_HEADER_IN_LINE = re.compile(
    r"(?:(?<!>)(?<!> )\bOn (?=.{0,40}\d{4})(?:(?!\bOn ).){0,150}?\bwrote:"
    r"|[在于於] ?\d{4}[-/年].{0,150}?[写寫]道[:：]"
    r"""|(?<!-)--+ ?(?i:original message|原始?[邮郵]件) ?--+)(?! ?["“'「])"""
)
_FORWARDED = re.compile(r"\W*(?i:(?:begin )?forwarded message|[转轉][发寄]的?[邮郵]件)\W*")
_RULED = re.compile(r"[-_=—#]{2,} ?(?P<title>\w[\w ]{0,50}?) ?[-_=—#]{2,}")
_ORIGINAL = re.compile(r"(?i:original message|.*above this line)|\w*[邮郵]件")
_FORM = "(?i:e-?mail|message|body|text|comment|description)|[邮郵]箱|[内內]容|正文"  # No header.
_FIELD = re.compile(rf"\*{{0,2}}(?!{_FORM})(\w[\w -]{{0,20}}?)\*{{0,2}} ?[:：]\*{{0,2}}(.*)")
_SENDER = re.compile("From|Von|De|Da|Van|Fra|Från|Od|От|[发發寄]件[人者]|差出人|보낸 ?사람")
_SUBJECT = re.compile("Subject|主[题題旨]")
_HINTS = (">", "＞", "@", "--", "##", "wrote:", "写道", "寫道", "orwarded", "邮件", "郵件")
_HAS_SENDER = re.compile(rf"\n\**(?:{_SENDER.pattern})\** ?[:：]").search
_COLONS = (":", "：")
_LONGEST_HEADER, _LONGEST_NAME = 250, 60  # Characters.


def own_passages(text: str, quoted: list[str], subjects: list[str], aside: list[str]) -> list[str]:
    r"""What the sender wrote or forwarded. The quoted lines lose one level of their marks.

    >>> own_passages("Broken.\nOn 5 May 2025, Help wrote:\n> Try again.\nNo.", [], [], [])
    ['Broken.', 'No.']
    """
    if not (any(map(text.__contains__, _HINTS)) or _HAS_SENDER(f"\n{text}")):
        return [text]
    if any(hint in text for hint in ("wrote:", "写道", "寫道", "riginal", "原始")):
        text = _HEADER_IN_LINE.sub("\n\\g<0>\n", text)
    marked = [_MARK.match(line) for line in text.split("\n")]
    lines = [x[m.end() :] if m else x for x, m in zip(text.split("\n"), marked, strict=True)]
    heads = [line[:_LONGEST_HEADER].strip() for line in lines]
    passages: list[list[str]] = [[]]
    marked_is_own = has_written = is_forward = False
    at = 0
    while at < len(lines):
        end = _header_end(heads, at)
        if marked[at] and not marked_is_own:
            quoted.append(lines[at])
            passages.append([])
        elif end:
            is_forward = is_forward or bool(_FORWARDED.fullmatch(heads[at]))
            following = [row for row in range(end, len(lines))[:4] if marked[row] or heads[row]]
            # Without > marks a quotation runs to the end. With them, answers may stand between.
            if has_written and not is_forward and not (following and marked[following[0]]):
                quoted += lines[at:]
                break
            aside += lines[at:end]
            subjects += _subjects(heads[at:end])
            marked_is_own = is_forward
            passages.append([])
        else:
            passages[-1].append(lines[at])
            if heads[at]:
                has_written, is_forward = True, False
                # What the sender leads up to, as in "I get this:", is part of the message.
                marked_is_own = bool(marked[at]) or lines[at].rstrip().endswith(_COLONS)
        at = end if end and (marked_is_own or not marked[at]) else at + 1
    return [passage for each in passages if (passage := "\n".join(each).strip())]


def _header_end(lines: list[str], at: int) -> int:
    """If a header starts at this line, the line after it. Otherwise zero."""
    if not lines[at]:
        return 0
    if _FORWARDED.fullmatch(lines[at]):
        return at + 1
    if rule := _RULED.fullmatch(lines[at]):
        return at + 1 if _ORIGINAL.fullmatch(rule["title"]) else _fields_end(lines, at + 1)
    return _fields_end(lines, at) or _attribution_end(lines, at)


def _fields_end(lines: list[str], at: int) -> int:
    """Lines such as "From: ..." that open with a sender. A journey's "From:" lacks the rest."""
    fields = [each for each in takewhile(bool, map(_FIELD.match, lines[at : at + 8])) if each]
    if len(fields) < 2:
        return 0
    of_sender = [_SENDER.fullmatch(fields[0][1]), _HAS_ADDRESS(fields[0][2])]
    is_dated = len(fields) > 2 and _HAS_DATE(fields[1][2])
    is_mail = is_dated or any(_SUBJECT.fullmatch(each[1]) for each in fields)
    return at + len(fields) if all(of_sender) or (any(of_sender) and is_mail) else 0


def _subjects(header: list[str]) -> list[str]:
    """In whatever language, the subject is a field after the sender, with no address or date."""
    values = [field[2] for field in map(_FIELD.match, header[1:]) if field]
    return [each for each in values if each and not (_HAS_ADDRESS(each) or _HAS_DATE(each))]


def _attribution_end(lines: list[str], at: int) -> int:
    """As "On 5 May 2025, A <a@example.com> wrote:", which a mail program may have wrapped."""
    for end, line in enumerate(lines[at : at + 3], at + 1):
        goes_on = end == at + 1 or _HAS_ADDRESS(line) or _HAS_WROTE(line[:10])
        if not goes_on or (end > at + 1 and (_HAS_DATE(line) or not _HAS_DATE(lines[at]))):
            break
        if line.endswith(_COLONS):
            whole = " ".join(lines[at:end])
            signs = [sign(whole) for sign in (_HAS_ADDRESS, _HAS_DATE, _HAS_WROTE)]
            is_a_name = len(whole) < _LONGEST_NAME and "." not in whole and _HAS_WROTE(line[-10:])
            return end if is_a_name or sum(map(bool, signs)) > 1 else 0
    return 0
