"""The sparse, blocked code against scikit-learn, and against the papers' steps done literally."""

import numpy as np
import pytest
from pytest import approx
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from knnstream.methods import create_method, search
from knnstream.methods.narrowing import single_pass
from knnstream.methods.reducing import Cover
from knnstream.methods.search import means, medoids, partition
from tests.methods.samples import names, random_counts, random_vectors

pytestmark = pytest.mark.parametrize("seed", range(3))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(search, "BLOCK_PAIRS", 400)
    monkeypatch.setattr("knnstream.methods.knnfw.BLOCK_PAIRS", 400)
    monkeypatch.setattr("knnstream.methods.base.BATCH", 7)


def split(seed):
    """Return training counts and classes, query counts, and both as dense TF-IDF vectors."""
    counts, classes = random_counts(seed, texts=80)
    dense = counts.toarray()
    vectors = normalize(dense * np.log(60 / (dense[:60] > 0).sum(axis=0)))
    return counts[:60], classes[:60], counts[60:], vectors[:60], vectors[60:]


@pytest.mark.parametrize(
    "description", ["knn:k=7", "cluster:k=7,m=60", "dm-knn:k=7", "information:k=7,keep=20"]
)
def test_with_nothing_skipped_it_is_scikit_learns_knn(seed, description):
    counts, classes, queries, vectors, query_vectors = split(seed)
    peer = KNeighborsClassifier(7, metric="cosine", weights=lambda distance: 1 - distance)
    expected = peer.fit(vectors, classes).predict_proba(query_vectors)
    method = create_method(description).fit_counts(counts, names(classes))
    assert method.answer_counts(queries).scores == approx(expected)


def test_domain(seed):
    counts, classes, queries, vectors, query_vectors = split(seed)
    method = create_method("domain:k=5,left_out=0.1").fit_counts(counts, names(classes))
    centres = np.array([vectors[classes == number].mean(axis=0) for number in range(3)])
    distances = np.linalg.norm(vectors - centres[classes], axis=1)
    radii = [np.sort(distances[classes == number])[17] for number in range(3)]
    for query, scores in zip(query_vectors, method.answer_counts(queries).scores, strict=True):
        inside = np.linalg.norm(query - centres, axis=1) <= radii
        cosines = vectors @ query * (inside[classes] if inside.any() else 1)
        near = np.argsort(-cosines)[:5]
        assert scores == approx(np.bincount(classes[near], cosines[near], 3) / cosines[near].sum())


def test_single_pass(seed):
    vectors, _ = random_vectors(seed)
    clusters = []
    for vector in vectors.toarray():
        fits = [
            normalize([np.mean(members, axis=0)])[0] @ vector * all(members @ vector >= 0.3)
            for members in clusters
        ]
        if max(fits, default=0) >= 0.5:
            clusters[np.argmax(fits)] = np.vstack([clusters[np.argmax(fits)], vector])
        else:
            clusters.append(np.array([vector]))
    found = single_pass(vectors, 0.5, 0.3)
    assert max(map(len, clusters)) > 2
    for number, members in enumerate(clusters):
        assert vectors.toarray()[found == number] == approx(members)


def test_representatives(seed):
    vectors, classes = random_vectors(seed)
    cosines = (vectors @ vectors.T).toarray()
    left, regions = list(range(60)), {}
    while left:
        options = []
        for i in left:
            rivals = [cosines[i, j] for j in left if classes[j] != classes[i]]
            borders = [cosines[i, j] - r for j, r in regions.items() if classes[j] != classes[i]]
            radius = max([0, *rivals, *borders])
            covered = {i} | {j for j in left if classes[j] == classes[i] and cosines[i, j] > radius}
            options.append((i, radius, covered))
        centre, regions[centre], covered = max(options, key=lambda option: len(option[2]))
        left = [i for i in left if i not in covered]
    chosen, radii = Cover(vectors, classes).choose()
    assert chosen.tolist() == list(regions)
    assert radii == approx(list(regions.values()))


@pytest.mark.parametrize("centres_of", [means, medoids])
def test_a_partition_is_a_fixed_point(seed, centres_of):
    vectors, _ = random_vectors(seed)
    clusters, centres = partition(vectors, 5, centres_of, seed)
    assert (vectors @ centres.T).toarray().argmax(axis=1).tolist() == clusters.tolist()
    for number, centre in enumerate(centres.toarray()):
        members = vectors.toarray()[clusters == number]
        if centres_of is means:
            assert centre == approx(normalize([members.mean(axis=0)])[0])
        else:
            assert (members @ centre).sum() == approx((members @ members.T).sum(axis=1).max())


@pytest.mark.parametrize("voters", ["all", "present"])
@pytest.mark.parametrize("k", [4, 25])
def test_knnfw(seed, voters, k):
    counts, classes, queries, vectors, query_vectors = split(seed)
    method = create_method(f"knnfw:k={k},voters={voters}").fit_counts(counts, names(classes))
    for query, scores in zip(query_vectors, method.answer_counts(queries).scores, strict=True):
        votes = np.zeros(3)
        for feature in np.flatnonzero(query) if voters == "present" else range(len(query)):
            rows = vectors[:, feature] > (0 if voters == "present" else -1)
            distances, places = abs(vectors[rows, feature] - query[feature]), min(k, rows.sum())
            edge = np.sort(distances)[places - 1]
            inside, tied = distances < edge, distances == edge
            taken = inside + tied * (places - inside.sum()) / tied.sum()
            votes += method.weights_[feature] * np.bincount(classes[rows], taken, 3) / places
        assert scores == approx(votes / votes.sum())


@pytest.mark.parametrize("name", ["ml-knn", "weighted-ml-knn"])
def test_ml_knn(seed, name):
    counts, classes, queries, vectors, query_vectors = split(seed)
    carries = (classes[:, None] == range(3)) | (np.random.default_rng(seed).random((60, 3)) < 0.2)
    method = create_method(f"{name}:k=4")
    method.fit_counts(counts, [names(np.flatnonzero(row)) for row in carries])
    scores = method.answer_counts(queries).scores
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, np.nan)

    def count_of(similarities, has):
        near = np.argsort(-similarities)[:4]
        usual = np.nanmean(1 - cosines[has][:, has])
        weights = None if name == "ml-knn" else 1 - abs(1 - similarities[near] - usual)
        return (1 - abs(np.arange(5) - 4 * np.average(has[near], weights=weights))).clip(min=0)

    for label, has in enumerate(carries.T):
        seen = np.array([count_of(row, has) for row in cosines])
        yes, no = (
            (1 + side.sum()) / (2 + 60) * (1 + seen[side].sum(axis=0)) / (5 + side.sum())
            for side in (has, ~has)
        )
        asked = np.array([count_of(vectors @ query, has) for query in query_vectors])
        assert scores[:, label] == approx(asked @ yes / (asked @ (yes + no)))
