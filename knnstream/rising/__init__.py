"""Rising topics: what many more messages are about than usual, whatever their category.

`rates.py` counts terms, `watch.py` picks out the surges among them, and `topics.py` makes topics
of those. None of this is part of a model or of its journal, and it changes no result.
"""

import re

MIN_MESSAGES = 6  # Of the latest 500, that a topic needs.


def is_topic_id(name: str) -> bool:
    return re.fullmatch("rise-[0-9a-f]{6}", name) is not None
