"""Each method on an example whose answer was worked out from its definition."""

import re

import numpy as np
from pytest import approx
from scipy.sparse import csr_array

from knnstream.events import Document
from knnstream.methods import create_method
from knnstream.methods.reducing import information, noise
from knnstream.methods.vectors import TfIdf
from tests.methods.samples import at, cos, fit_at


def test_tf_idf():
    counts = csr_array([[1.0, 2, 5], [0, 1, 1], [0, 0, 1], [0, 0, 1]])
    # 1 * log(4 / 1) equals 2 * log(4 / 2), and a word that every text holds weighs nothing.
    assert TfIdf(counts).vectors(counts).toarray()[0] == approx([0.5**0.5, 0.5**0.5, 0])


def test_knn_votes_with_similarity():
    texts, labels = ["ant bee", "bee cat", "cat dog", "dog ant"], ["x", "x", "y", "y"]
    # The similarities are as 3 : 1 : 0 : 2.
    for k, expected in [(1, [1, 0]), (2, [3 / 5, 2 / 5]), (4, [4 / 6, 2 / 6])]:
        method = create_method(f"knn:k={k}").fit(texts, labels)
        assert method.decision_function(["ant ant bee"])[0] == approx(expected)
        assert method.comparisons == 4


def test_cluster_needs_both_thresholds():
    # 50° is 30° from the centre of the first two (0.866) and 40° from the first (0.766).
    examples = {10: "a", 30: "a", 50: "b"}
    for description, clusters in [
        ("cluster", [0, 0, 0, 1]),
        ("cluster:member_threshold=0.8", [0, 0, 1, 2]),
        ("cluster:centre_threshold=0.9", [0, 0, 1, 2]),
    ]:
        assert fit_at(create_method(description), examples).clusters_.tolist() == clusters


def test_cluster_searches_only_the_nearest_clusters():
    method = fit_at(create_method("cluster:m=1,k=1"), {10: "a", 40: "a", 75: "b"})
    # The nearest example is at 40°, but its cluster's centre, at 25°, is farther than 75°.
    assert method.answer_counts(at(55)).labels == [["b"]]
    assert method.comparisons == 3 + 1


def test_cluster_alone_weighs_titles_higher():
    texts, labels = ["ant", "bee"], ["x", "y"]
    query = [Document("1", "bee", title="ant")]
    assert create_method("cluster").fit(texts, labels).decision_function(query)[0, 0] == approx(
        0.75
    )
    assert create_method("knn").fit(texts, labels).decision_function(query)[0, 0] == approx(0.5)


TREE = {10: "a/x", 20: "a/y", 24: "a/y", 30: "b/z", 80: "b/w"}


def test_dm_knn_searches_again_within_the_survivor():
    method = fit_at(create_method("dm-knn:k=3"), TREE)
    # 30°, 24° and 20° give a two votes to one. Within a, 10° takes the place of 30°.
    scores, labels = method.answer_counts(at(29))
    total = cos(19) + cos(9) + cos(5)
    assert scores[0] == approx([cos(19) / total, 1 - cos(19) / total, 0, 0, 0])
    assert labels == [["a/y"]]
    assert method.comparisons == 6 + 3


def test_dm_knn_keeps_both_sides_of_a_narrow_vote():
    method = fit_at(create_method("dm-knn:k=3,margin=0.5"), TREE)
    method.answer_counts(at(29))
    assert method.comparisons == 6 + 5


def test_dm_knn_makes_a_category_of_an_undecided_text():
    method = fit_at(create_method("dm-knn:k=2"), TREE)
    [[between_siblings], [between_strangers]] = method.answer_counts(at(15, 27)).labels
    assert re.fullmatch("a/new-[0-9a-f]{6}", between_siblings)
    assert re.fullmatch("new-[0-9a-f]{6}", between_strangers)


def test_dm_knn_on_centres_compares_less():
    method = fit_at(create_method("dm-knn:k=1,upper_levels=centres"), TREE)
    # The centres lie at 18° and 55°.
    assert method.answer_counts(at(31)).labels == [["a/y"]]
    assert method.comparisons == 3 + 3


def test_knnfw_shares_the_last_places_among_equal_values():
    texts, labels = ["ant"] * 4 + ["ant bee", "cat"], list("xxxyzz")
    method = create_method("knnfw:k=2").fit(texts, labels)
    assert method.decision_function(["ant"])[0] == approx([0.75, 0.25, 0])


def test_knnfw_lets_absent_words_vote_unless_told_not_to():
    texts, labels = ["ant", "ant", "bee", "bee", "cat", "cat"], list("xxyyzz")
    # The three words weigh the same. ant votes for x twice, the lack of bee once each for x and z,
    # and the lack of cat once each for x and y.
    for voters, expected in [("all", [4 / 6, 1 / 6, 1 / 6]), ("present", [1, 0, 0])]:
        method = create_method(f"knnfw:k=2,voters={voters}").fit(texts, labels)
        assert method.weights_ == approx([1 + 2 / 3] * 3)
        assert method.decision_function(["ant"])[0] == approx(expected)


def test_ml_knn():
    method = fit_at(create_method("ml-knn:k=1"), {10: "x", 12: "x", 50: "y", 52: ["x", "y"]})
    # x has the prior 4/7. The neighbour carries x with chance 3/5 given x, and 2/4 given not x.
    # For y the same three are 3/7, 3/4 and 1/5.
    scores, labels = method.answer_counts(at(9, 49))
    assert scores[:, :2] == approx(np.array([[8 / 13, 15 / 79], [16 / 31, 45 / 61]]))
    assert labels == [["x"], ["y", "x"]]


def test_weighted_ml_knn_favours_the_neighbour_at_the_labels_usual_distance():
    method = fit_at(create_method("weighted-ml-knn:k=2"), {10: "x", 70: "x", 20: "y"})
    # The two x are 0.5 apart, so neighbours at 0.5 and 0.1 weigh 1 and 0.6.
    neighbors = csr_array([[0.5, 0, 0.9, 0]])
    assert method._count(neighbors)[0, 0] == approx(2 * 1 / 1.6)


def test_domain_skips_the_classes_whose_ball_misses():
    examples = {10: "a", 20: "a", 30: "a", 34: "b", 50: "b", 66: "b"}
    method = fit_at(create_method("domain"), examples)
    assert method.answer_counts(at(29)).scores[0] == approx([1, 0, 0])
    assert method.comparisons == 3 + 3
    # 32° lies in neither ball.
    assert method.answer_counts(at(32)).scores[0, :2].all()
    assert method.comparisons == (3 + 3) + (3 + 7)


def test_domain_leaves_the_farthest_share_out():
    examples = {18: "a", 19: "a", 20: "a", 21: "a", 42: "a", 30: "b", 50: "b", 70: "b"}
    for left_out, label in [(0.19, "a"), (0.2, "b")]:
        method = fit_at(create_method(f"domain:left_out={left_out}"), examples)
        assert method.answer_counts(at(35)).labels == [[label]]


def test_representatives():
    examples = {5: "a", 10: "a", 15: "a", 30: "b", 35: "b", 60: "c"}
    method = fit_at(create_method("representatives"), examples)
    # 5° covers a, out to the rival at 30°. Then 30° covers b, out to 60°. Then 60° has no uncovered
    # rival left, and the border of b is at similarity 0.
    scores, labels = method.answer_counts(at(12, 40))
    assert 2 * scores[0, :2] - 1 == approx([cos(7), cos(18)])
    assert 2 * scores[1, :2] - 1 == approx([cos(35) - cos(25), cos(10)])
    assert labels == [["a"], ["b"]]
    assert method.comparisons == 2 * 4


def test_information_is_count_times_gain_times_chi_square():
    counts = csr_array([[3.0, 1], [1, 0], [0, 1], [0, 0]])
    # The first word has gain log 2 and chi-square 4. The second says nothing.
    assert information(counts, np.array([0, 0, 1, 1])) == approx(
        np.log(2) * np.array([12, 4, 0, 0])
    )


def test_noise_is_what_another_class_outnumbers():
    flags = noise(np.array([0, 0, 0, 1, 1]), np.array([0, 0, 1, 1, 2]))
    assert flags.tolist() == [False, False, True, False, False]


def test_information_ranks_noise_last_however_much_it_says():
    texts = ["ant", "ant ant", "bee " * 9, "bee", "bee bee", "bee bee bee"]
    # With this seed k-means starts from an ant and a bee.
    method = create_method("information:keep=2,seed=1").fit(texts, list("xxxyyy"))
    assert method.ranks_.tolist() == [1, 0, 2, 2, 1, 0]
    assert method.decision_function(["bee"])[0] == approx([0, 1])
    assert method.comparisons == 4


def test_random_keeps_as_many_of_each_class():
    texts, labels = ["ant"] * 9 + ["bee"] * 4 + ["cat"], list("x" * 9 + "y" * 4 + "z")
    method = create_method("random:keep=3").fit(texts, labels)
    assert method.decision_function(["ant bee cat"]).all()
    assert method.comparisons == 3 + 3 + 1


def test_a_medoids_ball_is_not_the_means():
    examples = {10: "a", 12: "a", 20: "a", 60: "b", 70: "b", 72: "b"}
    # The medoid is 12°, so its ball spans 4° to 20°. The mean is 14°: 8° to 20°.
    # With this seed both find the three classes.
    for name, examples_compared in [("k-medoids", 3), ("k-means", 7)]:
        method = create_method(f"{name}:min_frequency=1,clusters_per_class=1,seed=4")
        assert fit_at(method, examples).answer_counts(at(5)).labels == [["a"]]
        assert method.comparisons == 3 + examples_compared
