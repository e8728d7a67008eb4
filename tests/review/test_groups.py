import random

import pytest

from knnstream import Classifier, InputError
from knnstream.review import groups as module
from tests.encoders import build_encoder
from tests.texts import corpus, made_up_words, topic_texts

SIZES = {"refund": 150, "login": 100, "invoice": 60, "parcel": 30}
TEXTS = {f"{t}-{n}": text for t in SIZES for n, text in enumerate(topic_texts(t, SIZES[t]))}


def grouped(texts, count=None, classifier=None):
    classifier = Classifier() if classifier is None else classifier
    return classifier.groups(texts.values(), count, list(texts))


def subjects(groups):
    return [{id.partition("-")[0] for id in group.ids} for group in groups]


def test_each_subject_is_a_group_with_a_name_and_the_largest_comes_first():
    groups = grouped(TEXTS, 4)
    assert subjects(groups) == [{topic} for topic in SIZES]
    for group, topic in zip(groups, SIZES, strict=True):
        assert {*group.name.split()} <= {*made_up_words(topic, 10)} and group.name
        assert group.samples == [TEXTS[id] for id in group.ids[:5]]


def test_the_most_typical_come_first_and_copies_last():
    stray = f"{' '.join(made_up_words('parcel', 2))} {topic_texts('login', 1, own=4)[0]}"
    texts = {"login-stray": stray, **TEXTS, "login-copy": TEXTS["login-0"].upper()}
    groups = grouped(texts, 4)
    assert groups[1].ids[-1] == "login-copy"
    assert [group for group in groups if "login-stray" in group.ids[-3:]]


def test_it_changes_nothing_and_the_order_of_the_texts_makes_no_difference():
    classifier = Classifier()
    digest, shuffled = classifier.model.digest(), random.Random(0).sample([*TEXTS.items()], 340)
    groups = grouped(TEXTS, classifier=classifier)
    assert (len(groups), classifier.model.digest()) == (13, digest)
    assert grouped(dict(shuffled)) == groups


@pytest.mark.parametrize("ending", ["", "{}"], ids=["copies", "near copies"])
def test_a_flood_is_one_group_and_spoils_no_other(ending):
    text = "win a free prize today just click this link " + ending
    flood = {f"flood-{n}": text.format(word) for n, word in enumerate(made_up_words(0, 3000))}
    assert subjects(grouped(flood | TEXTS, 5)) == [{topic} for topic in ("flood", *SIZES)]


@pytest.mark.parametrize(
    ("texts", "count", "expected"),
    [
        ([], None, []),
        (["", " ", "!?"], 3, []),
        (["refund"], None, [["0"]]),
        (["refund", "", "Refund!"], 9, [["0", "2"]]),
        (["refund", "登录", "xyz"], 9, [["0"], ["1"], ["2"]]),
        (["refund", "登录", "xyz"], 1, [["0", "1", "2"]]),
    ],
)
def test_few_texts_blanks_and_texts_with_nothing_in_common(texts, count, expected):
    groups = grouped(dict(enumerate(texts)), count)
    assert sorted(sorted(group.ids) for group in groups) == expected
    assert all(group.name for group in groups)


@pytest.mark.parametrize("count", [0, -1, 2.5, "3"])
def test_a_count_must_be_positive_and_whole(count):
    with pytest.raises(InputError, match="count"):
        grouped(TEXTS, count)


@pytest.mark.parametrize("has_encoder", [False, True])
def test_texts_beyond_the_sample_join_the_nearest_group(monkeypatch, tmp_path, has_encoder):
    monkeypatch.setattr(module, "FITTED", 150)
    monkeypatch.setattr(module, "COMPARED", 100)
    classifier = Classifier(encoder=build_encoder(tmp_path) if has_encoder else None)
    groups = grouped(TEXTS, 4, classifier)
    assert sorted(id for group in groups for id in group.ids) == sorted(TEXTS)
    assert has_encoder or subjects(groups) == [{topic} for topic in SIZES]


def test_the_models_vectors_join_texts_that_share_no_word_but_other_traffic_does_no_harm():
    classifier = Classifier()
    classifier.observe_many(corpus(["refund", "login"], 300)[0])
    words = {f"{t}-{w}": w for t in ("refund", "login") for w in made_up_words(t, 10)}
    assert sorted(map(sorted, subjects(grouped(words, 2, classifier)))) == [["login"], ["refund"]]
    others = {id: text for id, text in TEXTS.items() if id.startswith(("invoice", "parcel"))}
    assert grouped(others, 5, classifier) == grouped(others, 5)


def test_a_group_of_links_is_named_by_one_of_them():
    links = [f"http://shop.example/{page}" for page in ("prize", "win", "gift")]
    [group] = Classifier().groups(links, 1)
    assert group.name in links
