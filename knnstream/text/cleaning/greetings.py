"""Drop the salutation and the pleasantries with which a message opens."""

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
_OF_A_SENTENCE = r"i|my|me|is|are|was|has|have|does|not|no|\w+n't"
_WORD_OF_A_TITLE = rf"(?!(?i:{_OF_A_SENTENCE}|\w+ed|\w+ing)\b)[\w.&'-]{{1,20}}"
_HOPE = (
    r"(?:i )?(?:hope|trust) (?:that )?(?:you(?:['’]re| are| have| had)?|(?:all|everything)"
    r"(?:['’]s| is)|this(?: [\w-]{1,10})? finds you)"
    r"(?: (?:all|both|very|doing|going|keeping|having|had|an?|nice|lovely|wonderful|safe|and)){0,4}"
    r"(?: (?:well|good|great|fine|ok|okay|day|week|weekend)){1,2}(?: today)?"
    r"|(?:i am |i'm )?sorry (?:to|for) (?:bother|troubl|disturb)\w{0,3} you"
)
_NAME = r"(?:(?:Mr|Mrs|Ms|Dr)\.|(?!I\b)[A-Z][\w'-]{1,20})"
_PAUSE = r"[ \t]{0,3}(?:[,:;!.\n，！：。~～]|[-–—][ ])"
_CHINESE_HELLO = "[你您][们們]?好|大家好|[早晚]上好|[上中下]午好|哈[喽囉罗]|嗨"
_CHINESE_ADDRESSEE = (
    "客服|[老]?[师師板闆]|先生|女士|小姐|[团團][队隊]|[经經]理|[总總]|各位|人[员員]|同事|[亲親]"
    "|店家|商家|[卖賣]家|掌[柜櫃]|[领領][导導]|朋友|姐|哥"
)
_OF_A_CHINESE_TITLE = r"(?:(?!投[诉訴]|[举舉][报報])[^\W_我你您这這那了已没沒不找])"
_OPENING = re.compile(
    rf"""(?:
      (?i:{_HELLO.replace(" ", "[ ]")})
        (?:(?:,?[ ](?i:{_ADDRESSEE}|and|or|to|the|you)|[ /]{_NAME}
            |[ ]\w{{1,20}}[ ](?:team|support)){{0,5}}{_PAUSE}
          |(?:[ ](?i:there|team|all))?[ ](?=(?i:{_FIRST_WORD})\b))
    | (?i:(?:morning|afternoon|evening)(?:,?[ ](?:{_ADDRESSEE})){{0,2}}){_PAUSE}
    | (?i:dear)(?:[ /](?:(?:Mr|Mrs|Ms|Dr)\.|(?!(?i:{_OF_A_SENTENCE})\b)[\w'&-]{{1,20}})){{1,5}}
        {_PAUSE}
    # A short first line that ends in a comma, if it names an addressee or is set apart.
    | (?!(?i:{_FIRST_WORD})\b)(?=[A-Z])(?=.{{0,60}}(?:,\n\n|\b(?i:{_ADDRESSEE}),\n))
        [\w.]{{1,20}}(?:[ ]{_WORD_OF_A_TITLE}){{0,5}},\n(?=\s{{0,4}}[^a-z\s])
    | (?i:{_HOPE.replace(" ", "[ ]")}){_PAUSE}
    | (?i:my[ ]name[ ]is|this[ ]is(?=.{{0,40}}[ ]from[ ]))(?:[ ]{_NAME}){{1,3}}
        (?:[ ]from(?:[ ]{_NAME}){{1,3}})?[.,](?=\s)
    | (?i:re|fwd?|回[复覆]|答[复覆]|[转轉][发發寄])[:：]
    | @[A-Za-z]\w{{0,30}}[ ](?!is[ ]|was[ ]|has[ ]|does)
    | (?:尊敬的|[亲親][爱愛]的|敬[爱愛]的){_OF_A_CHINESE_TITLE}{{0,12}}(?:[你您][们們]?好)?{_PAUSE}
    | (?:{_OF_A_CHINESE_TITLE}{{0,8}}(?:{_CHINESE_ADDRESSEE})[们們]?[，,]?)?
        (?:(?:{_CHINESE_HELLO})[呀啊]?(?:{_PAUSE}|[ ]|(?=我|[请請][问問]))|您好(?![像好意吗嗎]))
    | {_OF_A_CHINESE_TITLE}{{0,8}}(?:{_CHINESE_ADDRESSEE})[们們]?好?[:：]\n
    | (?:各位[^\W_]{{0,4}}|{_OF_A_CHINESE_TITLE}{{0,2}}(?:老[师師]|[经經]理|[领領][导導]))
        [们們]?好{_PAUSE}
    | (?:[亲親]{{1,2}}|在[吗嗎么不]|(?:不好意思[，,]?)?打[扰擾](?:一下|了|您了))(?:{_PAUSE}|[ ?？])
    )[\s,!.，！。~～?？]*""",
    re.VERBOSE,
)
# A quick test that passes every text with a greeting, and few others.
GREETING_START = re.compile(
    r"(?i:h(?:i|e[ly]|owd|ope)|good|gree|dear|morn|after|even|to w|trust|sorry"
    r"|i(?: am|'m)? (?:hope|trust|sorry))"
    r"|(?i:re:|fw|my name|this is)|[嗨哈亲親在回答转轉@]|[^好敬扰擾\n]{0,64}+[好敬扰擾\n]"
)
_HAS_WORD = re.compile(r"[^\W_]")
_MOST_GREETINGS = 6


def without_greeting(text: str) -> str:
    """A text that only greets keeps its last greeting.

    >>> without_greeting("Dear support team, I hope you are well. My card is lost.")
    'My card is lost.'
    >>> without_greeting("Hello Kitty lunch box"), without_greeting("Hello there!")
    ('Hello Kitty lunch box', 'Hello there!')
    """
    for _ in range(_MOST_GREETINGS):
        opening = _OPENING.match(text)
        if not opening or not _HAS_WORD.search(text, opening.end()):
            break
        text = text[opening.end() :]
    return text
