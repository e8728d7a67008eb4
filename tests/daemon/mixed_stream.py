"""A seeded stream of every kind of message, and what the state must hold after it."""

import json
from collections import Counter

LABELS = [f"{parent}/{child}" for parent in "abcd" for child in "xyz"]


class MixedStream:
    """With `has_feedback`, whatever teaches is meant for a feedback topic.

    With `has_moods`, some messages answer a second question, beside the first or alone.
    """

    def __init__(self, random, has_feedback=False, has_moods=False):
        self.moods = {}  # as `labels`
        self.moods_given = self.forgets = 0
        self.moods_overtaken = 0  # at most so many were read after a later mood by id, in vain
        self._has_moods = has_moods
        self.sent = 0
        self.sent_as_feedback = 0
        self.teachings = 0
        self.overtaken = 0  # at most so many of those came after a later correction, in vain
        self.garbage = 0
        self.tagged_ids = set()
        self.labels = {}  # the last label of each example that is not forgotten
        self.texts = {}  # the last text of each id
        self._has_feedback = has_feedback
        self._uncorrected = []
        self._ever_forgotten = set()
        self._labels_sent = Counter()
        self._random = random
        self._vocabularies = {}
        self._openings = {}  # an edit changes only the last word

    def take(self, count):
        """The next messages as (is feedback, key, value).

        An id is its key, so that its order holds. Only the one label by id that an unlabelled
        message may get has another key, and so can be read before that message.
        """
        return [self._encode(self._next()) for _ in range(count)]

    def set_aside(self, count):
        """Unlabelled ids that the stream itself will never label."""
        ids, self._uncorrected = self._uncorrected[:count], self._uncorrected[count:]
        return ids

    def correction(self, id=None):
        """A label that goes another way than Kafka: by id alone, or else for a stored example.

        That is never one with a forget, which erases however late it is read.
        """
        message = {"id": id, "label": self._random.choice(LABELS)}
        if id is None:
            examples = self.labels.keys() & self._openings.keys() - self._ever_forgotten
            id = self._random.choice(sorted(examples))
            message |= {"id": id, "text": self.texts[id]}
            self.overtaken += self._labels_sent.pop(id, 0)
        self.teachings += 1
        self.labels[id] = message["label"]
        return message

    def _next(self):
        random = self._random
        self.sent += 1
        kind, label = random.random(), random.choice(LABELS)
        old = f"e{random.randrange(self.sent // 4 + 1)}"
        if kind < 0.01:
            self.garbage += 1
            return {"id": f"g{self.sent}", "text": []}
        if kind < 0.06 and old in self.labels:
            self.teachings += 1
            if kind < 0.03:
                del self.labels[old]
                self._ever_forgotten.add(old)
                return {"id": old, "forget": True}
            self.labels[old] = label
            return {"id": old, "label": label}
        if kind < 0.3:  # a new example, or an edit of an old one
            self.teachings += 1
            self.labels[old] = label
            text = self._text(label)
            text = self._openings.setdefault(old, text[:-6]) + text[-6:]
            return {"id": old, "text": text, "label": label}
        if kind < 0.33 and self._uncorrected:  # a label by id, often for a message just sent
            back = min(random.choice([1, 5, 50, 5000]), len(self._uncorrected))
            id = self._uncorrected.pop(-back)
            self.teachings += 1
            self.labels[id] = label
            return {"id": id, "label": label}
        self._uncorrected.append(f"q{self.sent}")
        topic = label if kind < 0.9 else f"novel {self.sent // 2000}"
        return {"id": f"q{self.sent}", "text": self._text(topic)}

    def _text(self, topic):
        if topic not in self._vocabularies:
            letters = "abcdefghijklmnopqrstuvwxyz"
            words = ["".join(self._random.choices(letters, k=6)) for _ in range(12)]
            self._vocabularies[topic] = words
        return " ".join(self._random.sample(self._vocabularies[topic], 5))

    def _encode(self, message):
        id, text = message["id"], message.get("text")
        if "forget" in message:
            self.forgets += 1
            self.moods.pop(id, None)
        elif self._has_moods and text != [] and self._random.random() < 0.3:
            self.moods_overtaken += id.startswith("q") and id in self.moods
            message["mood"] = self.moods[id] = self._random.choice(["glad", "cross"])
            self.moods_given += 1
        is_feedback = self._has_feedback and ("label" in message or "forget" in message)
        self.sent_as_feedback += is_feedback
        self._labels_sent[id] += "label" in message
        if text:
            self.texts[id] = text
            if not is_feedback:
                self.tagged_ids.add(id)
        key = f"label of {id}" if id.startswith("q") and not text else id
        return is_feedback, key.encode(), json.dumps(message).encode()
