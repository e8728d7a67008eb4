"""Find the greeting with which a message opens, and the thanks and signature with which it ends."""

import re

_HELLO = (
    "hi|hiya|hello|hey|heya|howdy|greetings|good (?:morning|afternoon|evening|day)"
    "|to whom it may concern"
)
_ADDRESSEE = (
    "there|all|everyone|everybody|folks|guys|friends?|again|sirs?|madam|team|support|staff"
    "|customer|service|services|care|help|desk|helpdesk|people|colleagues"
)
_FIRST_WORD = "i|my|we|can|could|how|what|why|where|when|please"
_HOPE = (
    r"(?:i )?(?:hope|trust) (?:you(?:['’]re| are)?|all is|this(?: [\w-]{1,10})? finds you)"
    r"(?: (?:all|very|doing|keeping))? (?:well|good|fine)|sorry to (?:bother|trouble) you"
)
_NAME = r"(?:(?:Mr|Mrs|Ms|Dr)\.|(?!I\b)[A-Z][\w'-]{1,20})"
_PAUSE = r"[ \t]{0,3}(?:[,:;!.\n，！：。~～]|[-–—][ ])"
_CHINESE_HELLO = "[你您][们們]?好|大家好|[早晚]上好|[上中下]午好|哈[喽囉罗]|嗨"
_CHINESE_ADDRESSEE = "客服|老[师師板闆]|先生|女士|[团團][队隊]|[经經]理|[亲親]|[店商卖賣]家"
_OF_A_CHINESE_TITLE = r"(?:(?!投[诉訴]|[举舉][报報])[^\W_我你您这這那了已没沒不找])"
_OPENING = re.compile(
    rf"""(?:
      (?i:{_HELLO.replace(" ", "[ ]")}|dear)
        (?:(?:,?[ ](?i:{_ADDRESSEE}|and|or|to|the|you)|[ /]{_NAME}
            |[ ]\w{{1,20}}[ ](?:team|support)){{0,5}}{_PAUSE}
          |(?:[ ](?i:there|team|all))?[ ](?=(?i:{_FIRST_WORD})\b))
    # A short first line that names an addressee and ends in a comma.
    | (?!(?i:{_FIRST_WORD})\b)(?=[A-Z])[\w .&]{{0,40}}\b(?i:{_ADDRESSEE})
        (?:[ ]of[ ][\w ]{{1,20}})?,\n
    | (?i:{_HOPE.replace(" ", "[ ]")}){_PAUSE}
    | (?i:my[ ]name[ ]is|this[ ]is(?=.{{0,40}}[ ]from[ ]))(?:[ ](?:{_NAME}|from)){{1,6}}[.,](?=\s)
    | (?i:re|fwd?|回[复覆]|答[复覆]|[转轉][发發寄])[:：]
    | @[A-Za-z]\w{{0,30}}[ ](?!is[ ]|was[ ]|has[ ]|does)
    | (?:尊敬的|[亲親][爱愛]的|各位){_OF_A_CHINESE_TITLE}{{0,12}}(?:[你您][们們]?好)?{_PAUSE}
    | (?:{_OF_A_CHINESE_TITLE}{{0,8}}(?:{_CHINESE_ADDRESSEE})[们們]?[，,]?)?
        (?:(?:{_CHINESE_HELLO})[呀啊]?(?:{_PAUSE}|[ ]|(?=我|[请請][问問]))|您好(?![像好意吗嗎]))
    | (?:[亲親]{{1,2}}|在[吗嗎么不]|打[扰擾](?:一下|了))(?:{_PAUSE}|[ ?？])
    )[\s,!.，！。~～?？]*+(?=[\W_]*+.)""",
    re.VERBOSE | re.DOTALL,
)
# A quick test that passes every text with a greeting, and few others.
GREETING_START = re.compile(
    r"(?i:h(?:i|e[ly]|owd|ope)|good|gree|dear|to w|trust|sorry|i (?:hope|trust)|re:"
    r"|fw|my name|this is)|[嗨哈亲親在回答转轉各@]|[^好敬扰擾\n]{0,64}+[好敬扰擾\n]"
)
# With these words a note points at another message, as in "FYI, see below".
NOTE_WORDS = re.compile(
    r"(?i:\b(?:fyi|fwd?|forward(?:ed|ing)?|see|below|attached|please|pls|can|could|you|your|me|my|i"
    r"|a|the|this|that|it|one|to|for|at|into|on|with|and|is|are|any|have|take|look|check|handle"
    r"|help|advise|answers?|reply|inline|customer|message|e?mail)\b)|[\s.,:;!?，。：！？-]"
    r"|麻[烦煩]|[帮幫]忙|[处處]理|[转轉][发發]|[邮郵]件|查[收看]|跟[进進]|[请請看见見如以一下]"
)
_MOST_GREETINGS = 6

_SEARCHED_CHARS, _NAMES_CHARS = 1500, 400  # From the end. The first leaves room for a legal notice.
_MOST_CLOSINGS = 5

_FORMAL = (
    r"(?:with )?(?:(?:many thanks|thanks|thank you) (?:and|&) )?"
    r"(?:(?:best|kind|kindest|warm|warmest) )?regards|(?:best|warm) wishes|all the best"
    r"|(?:yours )?(?:sincerely|faithfully)(?: yours)?|yours truly|respectfully|cordially|rgds|br"
    r"|此致\s{0,9}敬[礼禮]|此致|[顺順][祝颂頌][商时時][祺安]|祝好"
)
_THANKS = (
    r"(?:(?:many )?thanks|thank you|thx)(?: (?:so|very) much| a lot| again| kindly)?"
    r"(?: for (?:your|the|any|all your) (?:help|time|assistance|support))?(?: in advance)?"
    r"|cheers|take care|much appreciated|(?:best|yours)(?= ?[,\n])|have an? \w{1,12} (?:day|week)"
    r"|(?:i )?look(?:ing)? forward to (?:hearing from you|your (?:reply|response))(?: soon)?"
    r"|(?:非常|十分)?(?:[谢謝]{2}|多[谢謝]|感[谢謝])(?:[你您][们們]?)?(?:的?[帮幫]助)?[了啦哈亲親]?"
    r"|(?:辛苦|麻[烦煩])(?:[你您][们們]?)?[了啦]"
)
_CLOSING = re.compile(
    r"(?:(?<=[\n.!?。！？…~～)）])[ \t]{0,3}|(?<=[^ -~])[ ,]|(?<=[，；])|[ ](?=[A-Z])"
    rf"|(?<=,)[ ](?=(?i:{_FORMAL}))|(?<=[^ -~说說声聲句])(?=[谢謝]{{2}}.?\W{{0,3}}\Z))"
    rf"(?i:{_FORMAL}|{_THANKS})(?:[ \t]{{0,3}}(?:[-–—,.!，。！~～\n]|\Z)|[ ](?=[A-Z\u3400-\u9fff]))"
    r"|(?<![:：])\n(?P<dashes>--)[ ]{0,3}(?:\n|\Z)|\n[-_=*—]{2,80}[ ]{0,3}(?:\n|\Z)"
    r"|(?<=[.!?。！？])(?:\s{1,3}(?:--?|[–—]{1,2}|~)|——|\n\n(?=.+\n.*(?:\||Ltd|Inc\b|LLC|GmbH)))"
    # A few words and a comma sign off, in whatever language, if a name follows.
    r"|(?<=\n)(?!Please|However)[A-Z]\w{1,15}(?: \w{1,15}){0,3},[ ]{0,3}\n"
    r"|(?<=[.!?]) (?!I\b|My |We )[A-Z][a-z]+(?: [a-z]+){1,3}, (?=[A-Z][^\n.]{0,80}\Z)"
)
# A legal notice, or the line that a mail program adds.
_FOOTER = re.compile(
    r"(?:C(?i:onfidentiality notice)|本(?:电子)?[邮郵]件[^。\n]{0,30}保密"
    r"|Th(?:is|e (?:information|contents?) [a-z ]{0,20}this) (?:e-?mail|message|communication)"
    r"[^.:\n]{0,80}(?:confidential|intended (?:only|solely)))(?!.{0,200}(?:[?？]|\b(?:I|my) ))"
    r"|(?:Sent (?:from|via|with)|Get Outlook for|[发發来來]自我的) ?(?:[\w-]{1,15} ){0,3}"
    r"(?i:i?phone|ipad|ios|android|galaxy|mobile|outlook|g?mail|手[机機])[ \w]{0,20}\.?(?=\n|\Z)"
    r"|(?<=\n\n)(?:\w{1,15} ){1,2}(?!my)m\w{1,5} iP(?:hone|ad)(?: \w+)?(?=\n|\Z)"  # Not in English.
)
# A quick test that passes every text with a signature, and few others.
SIGNATURE_HINT = re.compile(
    r"[\n.!?)–—~A-CFGHKLMRSTWY谢謝祝颂頌致辛烦煩的密。！？]"
    r"(?:(?<![A-Z的致])(?<![.!?)。！？])|(?<=[.!?)。！？])[^\d]|(?<=\W[A-Z])[a-zHE]"
    r"|(?<=自我的)|(?<=此致))"
)
_FOOTER_HINTS = ("sent ", "outlook", " ip", "自我的", "confidential", "intended", "保密")
_HAS_CLOSING = re.compile(
    r"th(?:ank|x)|regards|best|wishes|sincerely|fully|yours|cordially|cheers|care|appreciated|rgds"
    r"|have a|forward|\n(?:br|[_=*]|\n)|, *\n|\. [a-z ]+, |! [a-z ]+, |\? [a-z ]+, |谢|謝|颂|頌"
    r"|辛苦|此致|祝[好商时時]|麻|-(?<=[\s.!?。！？].)|–|—(?<=[\s.!?。！？].)|~"
).search
# Below a signature, a postscript or a paragraph in the sender's own voice is part of the message.
_AFTERTHOUGHT = re.compile(
    r"(?:(?<![A-Za-z])(?:P\.? ?S\b|p\.s\b|ps:|BTW\b|Also\b|另外|附言|[补補]充)"
    r"|(?<=\n\n)(?=Please |.*(?:\b(?:I|[Mm]y|me) |我(?![们們])|[?？](?!.))))(?:.|\n(?!\n))*"
)
_OF_A_COMPANY = re.compile(r"(?!.*\b(?:I|[Mm]y)\b).*(?:\b(?i:we|our|us)\b|我[们們])")
# Thanks that close an earlier matter, before the request.
_SETTLED = re.compile(
    rf"(?i:.{{0,60}}?\b(?:{_THANKS})[.!\n]\s{{0,4}}(?:however|but|one more thing)\b[,:]?"
    rf"|(?:that|this|it) (?:work|help|fix)\w*(?: it| now)?\W{{1,3}}(?:{_THANKS})[.!\n])\s*(?=\w)"
)
# Some message must come before a closing. In "OK, thanks" the thanks are the message.
_FIRST_LETTER = re.compile(
    r"(?:(?:(?i:ok(?:ay)?|yes|no|great|perfect|got it|understood)\b|好的?|嗯|已?收到|明白|不用)"
    rf"了?\W{{0,3}}(?=(?i:{_THANKS})))?[\W_]*."
)
_NAME_PARTS = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")
_NAME_PART = re.compile(
    r"[^\sa-zß-ÿа-я\u3040-\ud7a3].*|of|and|at|the|for|de|van|von|der|[小老]\w|[王李张張刘劉陈陳]\w{1,2}"
    r"|\w{0,16}(?:先生|女士|小姐|[经經]理|主管|[总總][监監]|公司|集[团團]|中心|部|敬上)"
)
# A text with one of these is no name, even if it is capitalised.
_OF_A_MESSAGE = re.compile(
    r"\b(?i:but|however|still|not|please|my|is|need(?:ed)?|wrong|broken|urgent|cancel|refund)\b"
    r"|[我你您请請要帮幫找了不没沒吗嗎呢错錯退?？]|[,:]\Z"
)


def without_greeting(text: str, greetings: list[str]) -> str:
    """Cut off the greetings, and add them to the list. A text that only greets keeps the last.

    >>> without_greeting("Dear support team, I hope you are well. My card is lost.", [])
    'My card is lost.'
    """
    for _ in range(_MOST_GREETINGS):
        if not (opening := _OPENING.match(text)):
            break
        greetings.append(opening[0])
        text = text[opening.end() :]
    return text


def without_signature(text: str, is_first: bool, doubtful: list[str], aside: list[str]) -> str:
    r"""Cut off the closing. A text that only thanks is kept, if it `is_first` in its message.

    >>> without_signature("My card is lost.\nThanks,\nA. Customer", True, [], [])
    'My card is lost.'
    >>> without_signature("It came. Thanks, but it is broken.", True, [], [])
    'It came. Thanks, but it is broken.'
    """
    text, *signature = text.split("\n-- \n")  # The standard delimiter leaves no doubt.
    aside += signature
    head, text = text[:-_SEARCHED_CHARS], ("" if is_first else "\n") + text[-_SEARCHED_CHARS:]
    for _ in range(_MOST_CLOSINGS):
        if (start := _closing_start(text, is_first)) is None:
            break
        text, tail = text[:start], text[start:].strip()
        closing, *below = _AFTERTHOUGHT.sub("", tail).split("\n")
        is_in_a_line = text.endswith(" ") and closing.startswith(("This ", "The "))  # A notice.
        (doubtful if is_in_a_line else aside).append(closing)
        for line in filter(str.strip, below):
            (aside if _is_only_names(line) or _OF_A_COMPANY.match(line) else doubtful).append(line)
        text = "\n".join([text.rstrip(), *_AFTERTHOUGHT.findall(tail, 1)])
    if not head and "hank" in text and (settled := _SETTLED.match(text)):
        doubtful.append(settled[0])
        text = text[settled.end() :]
    return head + text


def _closing_start(text: str, is_first: bool) -> int | None:
    lowered = text.lower()
    if any(map(lowered.__contains__, _FOOTER_HINTS)) and (footer := _FOOTER.search(text)):
        return footer.start()
    if not _HAS_CLOSING(lowered[-_NAMES_CHARS:]):
        return None
    earliest = letter.end() if is_first and (letter := _FIRST_LETTER.match(text)) else 0
    for closing in _CLOSING.finditer(text, max(earliest, len(text) - _NAMES_CHARS)):
        rest = _AFTERTHOUGHT.split(text[closing.end() :], maxsplit=1)[0].strip()
        # A name on a line of its own vouches for what follows it, such as a company's footer.
        name = rest.partition("\n")[0] if "\n" in text[closing.end() - 1 :][:2] else rest
        if closing[0].islower() and " " not in name:  # As in "thanks, kim".
            name = name.title()
        if not rest or _is_only_names(name) or (closing["dashes"] and _OF_A_COMPANY.match(rest)):
            return closing.start()
    return None


def _is_only_names(text: str) -> bool:
    """Whether a text holds only names, titles and companies."""
    parts = _NAME_PARTS.findall(text)
    is_a_shout = len(parts) > 1 and text.isupper()
    return all(map(_NAME_PART.fullmatch, parts)) and not (is_a_shout or _OF_A_MESSAGE.search(text))
