"""After any history, a model answers as one that was taught its examples afresh."""

import random

from knnstream import Classifier
from tests.texts import SHARED, made_up_words

FIELD = made_up_words("field", 60)
LABELS = [f"topic{number}" for number in range(30)]


def requests(count, seed, labels=LABELS):
    """Texts and labels. Topics share their words with others, as one firm's requests do."""
    rng = random.Random(seed)
    words = {label: random.Random(label).sample(FIELD, 7) for label in labels}
    drawn = rng.choices(labels, k=count)
    texts = [" ".join(rng.sample(words[each], 4) + rng.sample(SHARED[:30], 3)) for each in drawn]
    return texts, drawn


def test_a_merged_category_takes_no_messages_of_others():
    classifier = Classifier()
    classifier.learn_many(*requests(3000, seed=0))
    others = requests(2000, seed=1, labels=LABELS[2:])[0]
    before = sum(each.label in LABELS[:2] for each in classifier.tag_many(others))
    classifier.merge(LABELS[0], LABELS[1])
    assert sum(each.label == LABELS[1] for each in classifier.tag_many(others)) <= before + 5
    own = classifier.tag_many(requests(200, seed=2, labels=LABELS[:2])[0])
    assert sum(each.label == LABELS[1] for each in own) > 170
