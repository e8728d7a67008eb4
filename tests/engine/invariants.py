"""What must hold of a model's arrays after any history, worked out in plain Python."""

from collections import Counter, defaultdict

import numpy as np

from knnstream.model.model import Model


def cells(array, row):
    return array[row["start"] : row["start"] + row["size"]].tolist()


def weights_of(index, term):
    dense = index.floats[2 * term["weights"]["start"] :][: term["dense"]].tolist()
    sparse = cells(index.pool.cells, term["weights"])[len(dense) // 2 :]
    return [(number, value) for number, value in enumerate(dense) if value] + sparse


def assert_index_agrees_with_examples(model):
    engine, state = model.engine, model.engine._scorer.arrays.state
    index = state.index
    live = {
        engine._scorer.slots.ids[s]: s for s in np.flatnonzero(index.examples["labels"]).tolist()
    }
    latest = {(each.title, each.text): id for id, each in model.examples.items()}
    assert live.keys() == set(latest.values())
    assert engine._scorer.slots.waiting.keys() == model.examples.keys() - live.keys()

    frequencies, weights = Counter(), defaultdict(int)
    for id, slot in live.items():
        example = index.examples[slot]
        coefficients = cells(index.pool.cells, example["coefficients"])
        labels = [engine._scorer.slots.labels[key] for key, _ in coefficients[: example["labels"]]]
        assert tuple(labels) == model.examples[id].labels
        assert example["words"] == len(set(engine.analyzer.wording(model.examples[id]).split()))
        for term, _, weight in cells(index.stored_features, example["features"]):
            frequencies[term] += 1
            for key, coefficient in coefficients:
                weights[term, key] += round(coefficient * weight)

    prior = Model(model.settings).engine._scorer.arrays.state.index.terms
    frequencies.update(dict(prior[["key", "frequency"]].tolist()))
    terms = index.terms[index.terms["key"] > 0]  # Not even the hash of a forgotten term is left.
    assert len(terms) == index.totals[0]["terms"]
    assert dict(terms[["key", "frequency"]].tolist()) == +frequencies
    stored = {
        (int(term["key"]), key): value * 65536
        for term in index.terms[index.terms["weights"]["size"] > 0]
        for key, value in weights_of(index, term)
    }
    assert stored == {key: value for key, value in weights.items() if value}
    sizes = zip(engine._scorer.slots.labels, state.categories.sizes.tolist(), strict=False)
    expected_sizes = Counter(label for id in live for label in model.examples[id].labels)
    assert {label: size for label, size in sizes if size} == expected_sizes

    posted = {
        (int(term["key"]), key)
        for term in index.terms[index.terms["postings"]["size"] > 0]
        for key, _ in cells(index.pool.cells, term["postings"])
    }
    expected = set()
    for slot in live.values():
        example = index.examples[slot]
        words = cells(index.stored_features, example["features"])[: example["words"]]
        exact = model.settings.index.engine == "exact"
        expected |= {(word[0], slot if exact else int(example["cluster"])) for word in words}
        if not exact:
            members = cells(index.pool.cells, index.clusters[example["cluster"]]["members"])
            assert slot in dict(members)
    assert posted == expected
