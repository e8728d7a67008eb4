import copy
import pickle
import random

import pytest

from knnstream import Classifier, InputError
from knnstream.events import NOBODY
from knnstream.model import changes
from knnstream.pipeline import Pipeline
from knnstream.review.history import undoing_import
from knnstream.state.replica import Replica
from tests.texts import corpus, topic_texts

TEXTS = topic_texts("any", 12)


def contents(classifier):
    return {each.id: (each.text, each.labels) for each in classifier.model.examples.values()}


def imported(classifier, rows):
    """Import `{id: label}` or `{id: (label, text)}`, and return the import's id."""
    pairs = [(row, TEXTS[id]) if isinstance(row, str) else row for id, row in rows.items()]
    labels, texts = zip(*pairs, strict=True)
    classifier.learn_many(texts, labels, list(rows), import_name="file")
    return classifier.imports()[0].id


def stored(classifier):
    return b"".join(bytes(part) for _, part in classifier.model.saved().sections())


@pytest.fixture
def classifier():
    classifier = Classifier()
    classifier.learn_many(TEXTS[:4], ["a/x", "a/x", "b", "b"], range(4))
    return classifier


def test_undo_removes_and_restores_but_leaves_later_changes(classifier):
    expected = contents(classifier)
    id = imported(classifier, {0: "c", 1: ("c", TEXTS[1] + "!"), 2: "c", 3: "c", 4: "c", 5: "c"})
    classifier.relabel(2, "corrected")
    classifier.relabel(5, "corrected")
    classifier.forget(3)
    classifier = pickle.loads(pickle.dumps(classifier))
    [listed] = classifier.imports()
    assert classifier.undo_import(id) == listed
    assert (listed.taught, listed.to_remove, listed.to_restore, listed.changed_since) == (
        6,
        1,
        2,
        3,
    )
    del expected["3"]
    assert contents(classifier) == expected | {str(n): (TEXTS[n], ("corrected",)) for n in (2, 5)}
    assert classifier.tag_one(TEXTS[1]).label == "a/x"
    with pytest.raises(InputError, match="no import"):
        classifier.undo_import(id)


def test_what_comes_back_follows_renames_and_deletions(classifier):
    id = imported(classifier, {0: "c", 2: ("c", TEXTS[2][:-1]), 4: "a/x"})
    classifier.rename("a", "renamed")
    classifier.delete("b")
    assert TEXTS[2].encode() not in stored(classifier)
    classifier.undo_import(id)
    labels = {id: labels for id, (_, labels) in contents(classifier).items()}
    assert labels == {"0": ("renamed/x",), "1": ("renamed/x",)}


@pytest.mark.parametrize("seed", range(8))
def test_imports_can_be_undone_in_any_order(classifier, seed):
    rng, start = random.Random(seed), copy.deepcopy(classifier)
    files = [dict.fromkeys(rng.sample(range(8), 5), f"file {file}") for file in range(4)]
    standing = {imported(classifier, rows): rows for rows in files}
    for id in rng.sample(list(standing), 4):
        classifier.undo_import(id)
        del standing[id]
        expected = copy.deepcopy(start)
        for rows in standing.values():
            imported(expected, rows)
        assert contents(classifier) == contents(expected)


def test_a_later_label_of_the_same_text_still_decides_it(classifier):
    id = imported(classifier, {0: "wrong"})
    classifier.learn_one(TEXTS[0], "corrected", id="fix")
    classifier.undo_import(id)
    assert classifier.tag_one(TEXTS[0]).label == "corrected"


def test_examples_that_it_pushed_out_come_back_unless_forgotten():
    classifier = Classifier(max_examples=4)
    classifier.learn_many(TEXTS[:4], ["a"] * 4, range(4))
    expected = contents(classifier)
    id = imported(classifier, dict.fromkeys(range(4, 12), "a"))
    assert classifier.forget(0)
    assert TEXTS[0].encode() not in stored(classifier)
    classifier.undo_import(id)
    del expected["0"]
    assert contents(classifier) == expected


def test_a_displaced_example_gets_its_id_back_unless_forgotten(classifier):
    expected = contents(classifier)
    id = imported(classifier, {id: ("c", f"快递三天没有更新 {id}") for id in "01"} | {2: "c"})
    classifier.forget(*classifier.model.taxonomy.displaced("1"))
    assert TEXTS[1].encode() not in stored(classifier)
    classifier.undo_import(id)
    del expected["1"]
    assert contents(classifier) == expected


def test_an_undo_that_was_cut_short_can_be_taken_up_again(classifier, monkeypatch):
    expected = contents(classifier)
    id = imported(classifier, dict.fromkeys(range(8), "c"))
    monkeypatch.setattr("knnstream.model.undoing._IDS_AT_ONCE", 3)
    steps = undoing_import(Pipeline(Replica.scratch(classifier.model)), id, NOBODY)
    next(steps), next(steps), next(steps)
    classifier.relabel(0, "corrected")
    assert classifier.undo_import(id).to_restore == 3
    assert contents(classifier) == expected | {"0": (TEXTS[0], ("corrected",))}


def test_old_imports_go_but_the_latest_stays_whatever_its_size(classifier, monkeypatch):
    ids = [imported(classifier, {0: f"label {number}"}) for number in range(25)]
    assert [each.id for each in classifier.imports()] == ids[:4:-1]
    monkeypatch.setitem(changes.LIMITS, "import", (20, 5))
    large = imported(classifier, dict.fromkeys(range(12), "c"))
    assert (len(classifier.imports()), classifier.imports()[0].id) == (6, large)
    last = imported(classifier, {0: "d"})
    assert [each.id for each in classifier.imports()] == [last]


def test_the_model_answers_as_well_as_before():
    labels, shape = [f"topic {number}" for number in range(8)], {"own": 2, "shared": 6}
    (texts, right), (fresh, truth) = corpus(labels, 60, **shape), corpus(labels, 50, 1, **shape)
    classifier = Classifier()

    def correct():
        return sum(map(str.__eq__, [str(each.label) for each in classifier.tag_many(fresh)], truth))

    classifier.learn_many(texts[:320], right[:320])
    before = correct()
    classifier.learn_many(texts, right[1:] + right[:1], import_name="a column slipped")
    assert correct() < before / 2
    classifier.undo_import(classifier.imports()[0].id)
    assert correct() >= before - 12
