"""Seeded made-up streams, and a way to feed them to a replica as one partition."""

import random
import string

from knnstream.messages.parser import Parser
from knnstream.pipeline import Pipeline, Span

TAUGHT = [
    {"id": "a", "text": "退款什么时候到账", "label": "售后/退款"},
    {"id": "b", "text": "快递三天没有更新", "label": "物流/延误"},
    {"id": "c", "text": "登录收不到验证码", "label": "账号/登录"},
]
LABELS = ["shop/refund", "shop/exchange", "delivery/late", "account"]


def text_about(topic, rng):
    """Five words of the topic, and two that keep the text from being a repeat."""
    return " ".join(rng.sample(words(6, random.Random(topic)), 5) + words(2, rng))


def words(count, rng):
    return ["".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(count)]


def labelled(count, seed=0, prefix="e"):
    rng = random.Random(seed)
    labels = (LABELS[number % len(LABELS)] for number in range(count))
    return [
        {"id": f"{prefix}{number}", "text": text_about(label, rng), "label": label}
        for number, label in enumerate(labels)
    ]


def novel(count, topic="untaught"):
    rng = random.Random(f"texts about {topic}")
    return [{"id": f"{topic}-{number}", "text": text_about(topic, rng)} for number in range(count)]


def mixed(count, seed, prefix="m"):
    """Every kind of message. Ids come back soon, so that their order matters."""
    rng = random.Random(seed)
    rows = []
    for number in range(count):
        recent = f"{prefix}{max(0, number - rng.randrange(8))}"
        id = recent if rng.random() < 0.25 else f"{prefix}{number}"
        label, untaught = rng.choice(LABELS), f"untaught{rng.randrange(3)}"
        kinds = [
            (25, {"id": id, "text": text_about(label, rng), "label": label}),
            (15, {"id": id, "text": text_about(label, rng)}),
            (45, {"id": id, "text": text_about(untaught, rng)}),
            (3, {"id": id, "text": text_about(f"once{number}", rng), "label": label}),
            (4, {"id": recent, "label": label}),
            (5, {"id": recent, "forget": True}),
            (2, {"id": id, "text": "reserved", "label": "new-abcdef"}),
            (1, {"id": id, "text": " "}),
        ]
        rows.append(rng.choices([row for _, row in kinds], [weight for weight, _ in kinds])[0])
    return rows


def feed(replica, rows, start=0, partition="topic:0"):
    """Process `rows` as one batch that begins at offset `start`."""
    parse = Parser().parse_fields
    messages = [parse(row, partition, offset) for offset, row in enumerate(rows, start)]
    return Pipeline(replica).process(messages, {partition: Span(start, start + len(rows))})
