"""Made-up traffic: eight taught categories, and subjects that rise among them."""

import functools
import random

from knnstream import Classifier
from knnstream.events import Document, Learn
from knnstream.messages.message import Message
from tests.texts import corpus, topic_texts

LABELS = [f"label{number}" for number in range(8)]
OUTAGE = "payment gateway timeout"


def taught(each=20):
    classifier = Classifier()
    classifier.learn_many(*corpus(LABELS, each))
    return classifier


@functools.cache
def _usual_texts(seed):
    return list(zip(*corpus(LABELS, 500, seed), strict=True))


def usual(count, seed=1):
    """Rows with an id, a text and its label."""
    drawn = random.Random(seed).sample(_usual_texts(seed % 2 + 1), count)
    return [{"id": f"u{seed}-{n}", "text": t, "label": label} for n, (t, label) in enumerate(drawn)]


def about(subject, count, label=LABELS[0]):
    """Rows that are worded like a taught category, and all name the subject."""
    texts = topic_texts(label, count, seed=subject)
    return [
        {"id": f"{subject[:3]}-{n}", "text": f"{text}, {subject}", "label": label}
        for n, text in enumerate(texts)
    ]


def mixed(rows, others, seed=0):
    return random.Random(seed).sample(rows + others, len(rows) + len(others))


def outage(before=1000):
    """Usual rows, and then 400 of which 5% are about the outage."""
    return usual(before) + mixed(about(OUTAGE, 20), usual(380, seed=2))


def unlabelled(rows):
    return [{"id": row["id"], "text": row["text"]} for row in rows]


def messages(rows, labelled=False):
    return [
        Message(
            Document(row["id"], row["text"]),
            Learn(row["id"], row["text"], (row["label"],)) if labelled else None,
        )
        for row in rows
    ]


def observe(classifier, rows):
    return classifier.observe_many([row["text"] for row in rows], [row["id"] for row in rows])
