import numpy as np
import pytest
from pytest import approx
from scipy.sparse import csr_array
from sklearn.feature_selection import chi2, mutual_info_classif

from knnstream.methods.knnfw import relieff
from knnstream.methods.vectors import chi_square, class_tables, information_gain, select_words
from tests.methods.samples import random_counts, random_vectors

# The first word is in class 0 alone, the second in half of each class, the third in one text.
COUNTS = csr_array([[3.0, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 2]])
CLASSES = np.array([0, 0, 1, 1])


def test_information_gain_on_a_worked_example():
    entropy_of_two_to_one = np.log(3) - 2 / 3 * np.log(2)
    expected = [np.log(2), 0, np.log(2) - 3 / 4 * entropy_of_two_to_one]
    assert information_gain(COUNTS, CLASSES) == approx(expected)


def test_chi_square_on_a_worked_example():
    table = next(class_tables(COUNTS, CLASSES))
    assert chi_square(table) == approx([4 * 4**2 / 16, 0, 4 * 2**2 / (1 * 3 * 2 * 2)])


def test_information_gain_is_scikit_learns_mutual_information():
    counts, classes = random_counts(0)
    expected = mutual_info_classif(counts.toarray() > 0, classes, discrete_features=True)
    assert information_gain(counts, classes) == approx(expected)


def test_chi_square_is_scikit_learns_for_presence_plus_absence():
    counts, classes = random_counts(1)
    present = counts.toarray() > 0
    for number, table in enumerate(class_tables(counts, classes)):
        expected = chi2(present, classes == number)[0] + chi2(~present, classes == number)[0]
        assert chi_square(table) == approx(expected)


@pytest.mark.parametrize(
    ("selection", "words"), [("frequency", [0, 1]), ("gain", [0, 2]), ("chi-square", [0, 2])]
)
def test_the_best_words_are_selected(selection, words):
    assert select_words(COUNTS, CLASSES, selection, 2, 1).tolist() == words


def test_rare_words_are_dropped_first():
    assert select_words(COUNTS, CLASSES, "gain", 2, 2).tolist() == [0, 1]


def test_the_quota_gives_a_small_class_a_word():
    counts = csr_array([[1.0, 1, 0, 0, 0]] * 4 + [[0, 0, 1, 1, 0]] * 4 + [[0, 0, 0, 0, 1]])
    classes = np.array([0] * 4 + [1] * 4 + [2])
    assert select_words(counts, classes, "gain", 3, 1).tolist() == [0, 1, 2]
    assert select_words(counts, classes, "quota", 3, 1).tolist() == [0, 2, 4]


def test_relieff_on_a_worked_example():
    vectors = csr_array([[1, 0, 0], [0.8, 0, 0.6], [0, 1, 0], [0, 0.6, 0.8]])
    # From the second example the nearest friend differs by (0.2, 0, 0.6) and the nearest rival
    # by (0.8, 0.6, 0.2). The features' ranges are 1, 1 and 0.8.
    assert relieff(vectors, CLASSES, 1, np.array([1])) == approx([0.6, 0.6, -0.4 / 0.8])


def test_relieff_is_the_textbook_loop():
    vectors, classes = random_vectors(2, texts=40)
    dense, priors = vectors.toarray(), np.bincount(classes) / 40
    expected = np.zeros(dense.shape[1])
    for probe, own in enumerate(classes):
        order = np.argsort(-dense @ dense[probe], kind="stable")
        for other in range(3):
            near = [row for row in order if classes[row] == other and row != probe][:4]
            difference = abs(dense[near] - dense[probe]).mean(axis=0) / np.ptp(dense, axis=0)
            expected += difference * (-1 if other == own else priors[other] / (1 - priors[own]))
    assert relieff(vectors, classes, 4, np.arange(40)) == approx(expected / 40)
