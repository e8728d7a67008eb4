"""Seeded, made-up texts. Each topic has words of its own, mixed with words that all share."""

import random

from msgspec.structs import replace

from knnstream import Classifier
from knnstream.events import Origin

STARTER = {
    "退款什么时候到账": "售后/退款",
    "快递三天没有更新": "物流/延误",
    "登录收不到验证码": "账号/登录",
}


def starter(**settings):
    classifier = Classifier(**settings)
    classifier.learn_many(STARTER, STARTER.values())
    return classifier


def made_up_words(seed, count):
    rng = random.Random(seed)
    return ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(count)]


SHARED = made_up_words("shared", 2000)
FIELD = made_up_words("field", 60)


def topic_texts(topic, count, seed=0, own=5, shared=3):
    rng = random.Random(f"{topic} {seed}")
    words = made_up_words(topic, 10)
    return [" ".join(rng.sample(words, own) + rng.sample(SHARED, shared)) for _ in range(count)]


def corpus(labels, each, seed=0, **shape):
    """Shuffled texts and their labels."""
    pairs = [(text, label) for label in labels for text in topic_texts(label, each, seed, **shape)]
    random.Random(seed).shuffle(pairs)
    return [text for text, _ in pairs], [label for _, label in pairs]


def requests(count, seed, labels):
    """Texts and labels. Topics share their words with others, as one firm's requests do."""
    rng = random.Random(seed)
    words = {label: random.Random(label).sample(FIELD, 7) for label in labels}
    drawn = rng.choices(labels, k=count)
    texts = [" ".join(rng.sample(words[each], 3) + rng.sample(SHARED[:30], 3)) for each in drawn]
    return texts, drawn


def discover(classifier, topic, count=20):
    """Stream a new topic and return the label of the category that it becomes."""
    ids = [f"{topic}-{number}" for number in range(count)]
    last = classifier.observe_many(topic_texts(topic, count), ids)[-1]
    assert last.status == "discovered"
    return last.label


def without_origins(examples):
    """Two runs date their labels differently, and an export's rows say when they were given."""
    return [replace(each, origin=Origin(), sent_at=0) for each in examples]


TOPICS = ["sport", "money", "games", "homes"]


def headlines(count, seed, topics=TOPICS, size=300, words=5):
    """Texts and labels, the topics in turn. Each topic has `size` words of its own."""
    rng, labels = random.Random(seed), [topics[n % len(topics)] for n in range(count)]
    known = {each: made_up_words(each, size) for each in topics}
    return [" ".join(rng.sample(known[each], words)) for each in labels], labels
