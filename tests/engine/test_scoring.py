"""What small categories are given, and what a quick search leaves as it is."""

import random

from knnstream import Classifier
from knnstream.events import Document
from tests.texts import SHARED, corpus, made_up_words, topic_texts


def test_slightly_smaller_categories_do_not_take_the_texts_of_the_larger():
    rng, field = random.Random(0), made_up_words("field", 30)
    words = {str(number): rng.sample(field, 8) for number in range(20)}

    def text(label):
        return " ".join(rng.sample(words[label], 4) + rng.sample(SHARED[:40], 3))

    larger = [*words][::2]
    labels = [label for label in words for _ in range(22 if label in larger else 11)]
    rng.shuffle(labels)
    classifier = Classifier()
    classifier.learn_many(map(text, labels), labels)
    results = classifier.tag_many([text(label) for label in words for _ in range(50)])
    share = sum(each.candidates[0].label in larger for each in results) / len(results)
    assert 0.48 <= share <= 0.65  # They have half of the texts.


def test_a_quick_search_finds_fewer_neighbours_but_the_same_label():
    classifier = Classifier()
    classifier.learn_many(*corpus(["a", "b", "c"], 300))
    scorer = classifier.model.engine._scorer
    documents = [Document("", text) for text in topic_texts("a", 100, seed=1)]
    found = []
    for thorough in (True, False):
        verdicts = scorer.judge(documents, thorough=thorough)
        found.append((verdicts.summaries[:100].copy(), verdicts.categories[:100, 0].tolist()))
    (full, labels), (quick, quick_labels) = found
    assert quick["neighbors"].sum() < full["neighbors"].sum()
    assert quick_labels == labels
    assert (quick["novel"] == full["novel"]).all()


def test_only_a_large_model_stops_short_of_reading_every_opened_cluster():
    def neighbours(each):
        classifier = Classifier(index={"neighbors": 200})
        classifier.learn_many(*corpus(["a", "b", "c"], each))
        documents = [Document("", text) for text in topic_texts("a", 50, seed=1)]
        return [len(classifier.model.engine.neighbors(document)) for document in documents]

    small, large = neighbours(1000), neighbours(7000)
    assert sum(small) / len(small) > 80
    assert 0 < sum(large) / len(large) < 70
