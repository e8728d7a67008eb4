"""Find the salutation and the pleasantries with which a message opens."""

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


def without_greeting(text: str, greetings: list[str]) -> str:
    """A text that only greets keeps its last greeting.

    >>> without_greeting("Dear support team, I hope you are well. My card is lost.", [])
    'My card is lost.'
    """
    for _ in range(_MOST_GREETINGS):
        if not (opening := _OPENING.match(text)):
            break
        greetings.append(opening[0])
        text = text[opening.end() :]
    return text
