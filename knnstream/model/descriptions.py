"""What a category means before it has examples: its name, and its description in the settings.

The engine learns that as one more example, which the real ones soon outweigh.
"""

import re

from knnstream.settings import ModelSettings

_BETWEEN_WORDS = re.compile(r"[\s_-]+|(?<=[a-z])(?=[A-Z][a-z])")


def described(settings: ModelSettings) -> dict[str, str]:
    """The text that stands for each label. With an encoder, a listed name is enough.

    >>> described(ModelSettings(descriptions={"card/lostOrStolen": "", "top_up": "adding money"}))
    {'card/lostOrStolen': 'card lost Or Stolen', 'top_up': 'top up: adding money'}
    """
    listed = dict.fromkeys(settings.categories if settings.encoder else (), "")
    texts = {}
    for label, description in sorted({**listed, **settings.descriptions}.items()):
        name = _BETWEEN_WORDS.sub(" ", label.replace(settings.separator, " "))
        texts[label] = f"{name}: {description}" if description else name
    return texts
