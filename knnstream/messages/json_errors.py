"""Name the usual causes of invalid JSON, which a parser reports only as an unexpected character."""

import re

_CAUSES = {
    r"NaN|-?Infinity": "JSON has no NaN or Infinity: write null",
    r"None|True|False|'": "this is Python's notation: write it with json.dumps",
    r"//|/\*|#": "JSON has no comments",
    r"```": "remove the Markdown fence",
    r"[“”‘’：，]": "JSON needs plain quotes, colons and commas",
    r"[\]}]|,\s*$": "look for a comma after the last item",
}


def explain_json_error(error: str, rest: str) -> str:
    """Add the likely cause to a parser's message. `rest` is the JSON from where it stopped.

    >>> explain_json_error("invalid character", 'NaN}')
    'invalid character; JSON has no NaN or Infinity: write null'
    """
    causes = (cause for pattern, cause in _CAUSES.items() if re.match(pattern, rest))
    return "; ".join([error, *causes])
