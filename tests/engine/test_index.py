"""The kernels against plain Python, after any mix of learning, replacing and forgetting."""

import io
import math
import random

import numpy as np
import pytest

from knnstream import Classifier
from knnstream.events import Document, Forget, Learn
from knnstream.model.model import Model
from knnstream.settings import ModelSettings
from knnstream.state.snapshot import read_snapshot, write_snapshot
from tests.engine.invariants import assert_index_agrees_with_examples, weights_of
from tests.texts import corpus, topic_texts

LABELS = [f"group{number % 3}/topic{number}" for number in range(12)]
PROBES = [Document("", text) for text in corpus(LABELS, 3, seed=99)[0]]


def random_events(seed, count, ids=150):
    rng = random.Random(seed)
    for number in range(count):
        id, label = str(rng.randrange(ids)), rng.choice(LABELS)
        labels = {label, rng.choice([label, label, *LABELS, f"rare{rng.randrange(30)}"])}
        text = topic_texts(label, 1, seed=number, shared=rng.randrange(6))[0]
        if rng.random() < 0.2:
            text = rng.choice(PROBES[:5]).text
        yield Forget(id) if rng.random() < 0.25 else Learn(id, text, tuple(sorted(labels)))


@pytest.mark.parametrize("engine", ["cluster", "exact"])
@pytest.mark.parametrize("seed", range(3))
def test_any_history_leaves_a_sound_index_that_survives_saving(seed, engine):
    settings = ModelSettings().updated({"index": {"engine": engine, "max_cluster_size": 4}})
    events = list(random_events(seed, 900))
    straight, stepwise = Model(settings), Model(settings)
    straight.apply(events)
    assert_index_agrees_with_examples(straight)

    for event in events[:500]:
        stepwise.apply([event])
    file = io.BytesIO()
    write_snapshot(stepwise.saved(), file)
    loaded, _ = read_snapshot(io.BytesIO(file.getvalue()))
    assert loaded.tag(PROBES, explain=True) == stepwise.tag(PROBES, explain=True)
    loaded.apply(events[500:])
    assert loaded.digest() == straight.digest()


def test_dense_rows_keep_up_with_new_categories_and_are_freed():
    model, widths = Model(), set()
    for wave in range(3):
        texts, labels = corpus([f"{wave}/{number}" for number in range(30)], 4)
        model.apply(Learn(t, f"ubiquitous {t}", (c,)) for t, c in zip(texts, labels, strict=True))
        assert_index_agrees_with_examples(model)
        widths.add(model.engine._scorer.arrays.state.index.terms["dense"].max())
    assert len(widths - {0}) == 3

    model.tag([Document("", f"ubiquitous {texts[0]}")])
    index, scratch = model.engine._scorer.arrays.state.index, model.engine._scorer.arrays.scratch
    expected = np.zeros(90)
    size = model.engine._scorer.arrays.state.index.examples[240]["features"]["size"]
    for feature in scratch.bag.features[:size]:
        for key, value in weights_of(index, index.terms[feature["slot"]]):
            expected[key] += feature["weight"] * value
    assert scratch.fitting.products[:90] == pytest.approx(expected, abs=1e-4)

    model.apply([Forget(id) for id in list(model.examples)])
    assert not model.engine._scorer.arrays.state.index.terms["weights"]["size"].any()


def test_forgetting_everything_leaves_nothing():
    model = Model()
    model.apply(random_events(0, 500))
    model.apply([Forget(id) for id in list(model.examples)])
    assert_index_agrees_with_examples(model)
    assert model.counts().clusters == 0
    assert not model.engine._scorer.arrays.state.index.pool.cells["value"][:1_000_000].any()


def test_memory_is_flat_under_endless_replacing():
    model = Model()
    sizes = []
    for seed in range(4):
        model.apply(random_events(seed, 2500))
        sizes.append(sum(len(each) for each in model.saved().engine.values()))
    assert sizes[-1] < 1.1 * sizes[1]


def test_the_cluster_index_finds_what_the_exact_engine_finds():
    texts, labels = corpus(LABELS, 100)
    fast, exact = Classifier(), Classifier(index={"engine": "exact"})
    fast.learn_many(texts, labels)
    exact.learn_many(texts, labels)
    probes = [each.text for each in PROBES]
    found = [
        {
            neighbor.id
            for result in each.tag_many(probes, explain=True)
            for neighbor in result.neighbors
        }
        for each in (fast, exact)
    ]
    assert len(found[0] & found[1]) >= 0.85 * len(found[1])
    assert fast.model.counts().clusters < len(texts) / 2


@pytest.mark.parametrize("engine", ["cluster", "exact"])
def test_similarity_is_the_cosine_of_tf_idf_words(engine):
    classifier = Classifier(index={"engine": engine})
    classifier.learn_one("red red fox", "a")
    # After the 100 prior texts and one example, a word is in one text or in none.
    seen, unseen = math.log(102 / 2) + 1, math.log(102) + 1
    twice = 1 + math.log(2)
    cosine = seen * twice / math.hypot(seen, unseen) / math.hypot(twice, 1)
    (neighbor,) = classifier.tag_one("red hen", explain=True).neighbors
    assert neighbor.similarity == pytest.approx(cosine, abs=1e-3)


def test_texts_with_more_terms_than_are_kept():
    rng = random.Random(0)
    texts = [" ".join(f"{rng.randrange(6000):x}" for _ in range(5000)) for _ in range(12)]
    classifier = Classifier()
    ids = classifier.learn_many(texts, [f"label{number}" for number in range(12)])
    assert classifier.tag_one(texts[3]).candidates[0].label == "label3"
    assert all(classifier.forget(id) for id in ids)
    assert_index_agrees_with_examples(classifier.model)


def test_a_loaded_model_has_room_for_a_cluster_in_a_reused_slot():
    model = Model()
    model.apply(
        Learn(str(number), f"one and the same text {number}", ("old",)) for number in range(6)
    )
    model.apply([Learn("apart", "nothing in common", ("old",))])
    loaded = Model.from_saved(model.saved())
    for each in (model, loaded):
        each.apply([Learn("0", "quite another topic", ("old",))])
    arrays = loaded.engine._scorer.arrays
    assert arrays.total("cluster_slots") <= len(arrays.state.index.clusters)
    assert loaded.digest() == model.digest()
