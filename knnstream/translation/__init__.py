"""Pages in the reader's language. A phrase is written in English, and looked up in `zh.toml`."""

import re
import string
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, Literal

Language = Literal["en", "zh"]


class Translator(string.Formatter):
    """Translates a phrase and fills in its fields. A field such as `{n:row|rows}` counts.

    >>> Translator("en")("{count:example|examples}", count=1200)
    '1,200 examples'
    >>> Translator("zh")("{count:example|examples}", count=1200)
    '1,200 条样本'
    """

    def __init__(self, language: Language) -> None:
        self.language = language
        self._phrases = phrases(language)

    def __call__(self, phrase: str, /, **fields: object) -> str:
        return self.vformat(self._phrases.get(phrase, phrase), (), fields)

    def format_field(self, value: Any, format_spec: str) -> str:
        if "|" in format_spec:
            one, several = format_spec.split("|")
            return f"{value:,} {one if value == 1 else several}"
        return format(value, format_spec or ("," if isinstance(value, int) else ""))


@cache
def phrases(language: Language) -> dict[str, str]:
    """Each English phrase with its translation. The file's tables only group them by page."""
    if language == "en":
        return {}
    pages = tomllib.loads(files(__name__).joinpath(f"{language}.toml").read_text("utf-8"))
    return {english: own for page in pages.values() for english, own in page.items()}


def preferred_language(accepted: str) -> Language:
    """The first of a browser's languages that there is. Browsers list them in order.

    >>> preferred_language("de-CH,zh-TW;q=0.9,en;q=0.8"), preferred_language("fr")
    ('zh', 'en')
    """
    codes = re.findall(r"(?:^|,)\s*(en|zh)\b", accepted.lower())
    return "zh" if codes[:1] == ["zh"] else "en"
