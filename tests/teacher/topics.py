"""Texts that share no word, so that the model is unsure of each, and their true labels."""

import hashlib

CATEGORIES = ["billing", "delivery", "login"]
LISTED = {"model__categories": f"[{', '.join(CATEGORIES)}]"}
_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def odd_text(number):
    return hashlib.sha1(str(number).encode()).hexdigest().translate(_LETTERS)[:12]


def odd_messages(count, start=0):
    return [{"id": f"m{n}", "text": odd_text(n)} for n in range(start, start + count)]


def true_label(text):
    return CATEGORIES[sum(text.encode()) % 3]
