import pytest

from knnstream import Classifier, InputError
from tests.texts import corpus, made_up_words, starter, topic_texts

LABELS = ["refund", "login", "invoice", "parcel"]


def ranked(items):
    return [item for item in items if not item.random]


def test_an_empty_model_is_shown_each_topic_before_any_twice():
    texts, labels = corpus([f"topic {number}" for number in range(8)], 40)
    items = ranked(Classifier().review(texts, 12, ids=range(len(texts))))
    assert len({labels[int(item.id)] for item in items[:8]}) == 8


def test_a_young_model_is_shown_typical_messages_of_subjects_without_examples():
    sizes = {"refund": 200, "login": 100, "invoice": 40}
    texts = [text for topic, size in sizes.items() for text in topic_texts(topic, size)]
    # Long texts that mix all subjects have the most new words.
    mixed = zip(*(topic_texts(topic, 20, seed=1) for topic in sizes), strict=True)
    classifier, pool = Classifier(), [*map(" ".join, mixed), *texts]

    def subjects(count):
        chosen = [item.text for item in classifier.review(pool, count)]
        return [t for text in chosen for t, size in sizes.items() if text in topic_texts(t, size)]

    assert sorted(subjects(3)) == sorted(sizes)
    classifier.learn_many(topic_texts("refund", 5, seed=2), ["refund"] * 5)
    assert sorted(subjects(2)) == ["invoice", "login"]


def test_an_untaught_topic_comes_before_taught_ones_and_before_gibberish():
    classifier = Classifier()
    classifier.learn_many(*corpus(LABELS, 30))
    new = topic_texts("lottery", 20)
    gibberish = [" ".join(made_up_words(seed, 6)) for seed in range(100)]
    items = classifier.review(corpus(LABELS, 50, seed=1)[0] + gibberish + new, 3)
    assert {item.text for item in items} <= set(new)


def test_a_flood_of_near_copies_does_not_fill_the_list():
    flood = [
        f"win a free prize today just click this link {word}" for word in made_up_words(0, 300)
    ]
    items = ranked(starter().review(flood + corpus(LABELS, 20)[0], 12))
    assert 1 <= sum(item.text in flood for item in items) <= 2


def test_repeats_examples_and_blanks_are_left_out():
    classifier = starter()
    classifier.learn_one("How do I change my PIN", "card", id="t-1")
    texts = ["發票怎麼開", "发票怎么开！", "退款什么时候到账？", " ", "How do I change my PIN now"]
    assert [item.id for item in classifier.review(texts, ids=[1, 2, 3, 4, "t-1"])] == ["1"]
    assert classifier.review([]) == classifier.review(texts, 0) == []
    with pytest.raises(InputError, match="limit"):
        classifier.review(texts, -1)


def test_a_tenth_are_random_whatever_the_model_says_and_nothing_changes():
    texts, _ = corpus(LABELS, 100)
    classifier = Classifier()
    classifier.learn_many(*corpus(LABELS[:2], 20, seed=1))
    digest = classifier.model.digest()
    items = classifier.review(texts, 100)
    random = [item.text for item in items if item.random]
    assert len(random) == 10
    assert random == [item.text for item in Classifier().review(texts, 100) if item.random]
    assert items == classifier.review(texts, 100)
    assert classifier.model.digest() == digest
    assert sorted(item.text for item in classifier.review(texts, 1000)) == sorted(texts)
