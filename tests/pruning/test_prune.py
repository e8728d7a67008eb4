import json
import re
from collections import Counter

import pytest

from knnstream import pruning
from knnstream.errors import InputError
from knnstream.events import Learn, Relabel
from knnstream.model.model import Model
from knnstream.sample import SAMPLE_STREAM
from knnstream.settings import ModelSettings
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.backup import read_backup
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store
from tests.texts import without_origins

ROWS = map(json.loads, SAMPLE_STREAM.read_text(encoding="utf-8").splitlines())
EXAMPLES = [
    Learn(row["id"], row["text"], (row["label"],)) for row in ROWS if {"text", "label"} <= set(row)
]


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return "state.db"


@pytest.fixture
def replica(state):
    """It has the sample's examples, and goes on following the state as a daemon would."""
    with open_store(StateConfig(url=state)) as store:
        replica = open_replica(store, ModelSettings())
        replica.append(EXAMPLES)
        yield replica


def sizes(examples):
    return Counter(label for example in examples for label in example.labels)


def test_by_default_it_only_shows(cli, state, replica, tmp_path):
    before = replica.model.digest()
    code, out, err = cli("state", "prune", "--keep", 5, "--state", state)
    assert code == 0
    assert f"{len(EXAMPLES) - 5 * len(sizes(EXAMPLES))} of {len(EXAMPLES)} examples go" in out
    label, size = sizes(EXAMPLES).most_common(1)[0]
    assert re.search(rf"{label} +{size} +5 ", out)
    unpruned, *pruned = map(float, re.findall(r"([\d.]+)%  ", out))
    assert unpruned > min(pruned) > 0
    assert re.search(r"--by herding \(chosen\) +\([\d.]+–[\d.]+%\)", out)
    assert "Nothing was changed" in err
    replica.catch_up()
    assert replica.model.digest() == before
    assert not list(tmp_path.glob("*.knn"))


@pytest.mark.parametrize("by", pruning.STRATEGIES)
def test_apply_removes_the_listed_ids_after_a_backup(cli, state, replica, tmp_path, by):
    before = replica.model.digest()
    arguments = ["state", "prune", "--keep", 5, "--by", by, "--state", state]
    listed = cli(*arguments, "--ids").out.split()
    assert cli(*arguments, "--apply").code == 0
    replica.catch_up()
    kept = list(replica.model.examples.values())
    assert without_origins(kept) == [example for example in EXAMPLES if example.id not in listed]
    assert sizes(kept) == dict.fromkeys(sizes(EXAMPLES), 5)
    [backup] = tmp_path.glob("before-prune-*.knn")
    assert read_backup(backup)[0].digest() == before
    pruned = replica.model.digest()
    replica.model.rebuild()
    assert replica.model.digest() == pruned
    assert "Nothing to prune" in cli(*arguments).err


def test_the_holdout_scores_what_apply_would_leave():
    holdout = pruning.Holdout(EXAMPLES, ModelSettings())
    rest = [example for example in EXAMPLES if example not in holdout.test]
    unwanted = pruning.surplus(rest, ModelSettings(), 2, "information")
    model = Model()
    model.apply([example for example in rest if example not in unwanted])
    best = [result.candidates[0].label for result in model.tag(holdout.test)]
    right = sum(label in each.labels for label, each in zip(best, holdout.test, strict=True))
    assert holdout.accuracy(unwanted) == right / len(best) < holdout.accuracy()


def test_the_default_keeps_every_subtopic_where_chance_misses_some():
    subtopics = [f"topic{letter} kind{letter}" for letter in "abcdefgh"]
    examples = [Learn(f"{n} {text}", text, ("wide",)) for text in subtopics for n in range(10)]

    def subtopics_kept(*by):
        unwanted = pruning.surplus(examples, ModelSettings(), 8, *by)
        return len({example.text for example in examples if example not in unwanted})

    assert subtopics_kept() == 8 > subtopics_kept("random")


@pytest.mark.parametrize("by", pruning.STRATEGIES)
def test_a_correction_is_not_pruned_from_over_the_label_it_overrules(by):
    refunds = [Learn(f"r{n}", f"refund order {'now ' * n}", ("refund",)) for n in range(20)]
    old, new = Learn("old", "send it back", ("return",)), Learn("new", "Send it back", ("refund",))
    assert pruning.surplus([old, *refunds, new], ModelSettings(), 1, by) == refunds


@pytest.mark.parametrize("by", pruning.STRATEGIES)
@pytest.mark.parametrize("text", ["same", "，"])
def test_texts_that_no_word_tells_apart(by, text):
    examples = [Learn(str(n), text, ("a",)) for n in range(5)]
    assert len(pruning.surplus(examples, ModelSettings(), 2, by)) == 3


@pytest.mark.parametrize(("keep", "by"), [(0, "herding"), (1, "luck")])
def test_bad_arguments_are_refused(keep, by):
    with pytest.raises(InputError, match="at least 1 example a category, by one of herding"):
        pruning.surplus(EXAMPLES, ModelSettings(), keep, by)


def test_an_example_corrected_meanwhile_stays(cli, state, replica, monkeypatch):
    unwanted = cli("state", "prune", "--keep", 5, "--state", state, "--ids").out.split()[0]

    def correct_a_label(*_):
        replica.append([Relabel(unwanted, ("新类",))])
        return 1.0

    monkeypatch.setattr(pruning.Holdout, "accuracy", correct_a_label)
    assert cli("state", "prune", "--keep", 5, "--state", state, "--apply").code == 0
    replica.catch_up()
    assert replica.model.examples[unwanted].labels == ("新类",)


@pytest.mark.parametrize("backup", ["state.db", "absent/old.knn"])
def test_without_a_backup_nothing_is_pruned(cli, state, replica, backup):
    code, _, err = cli(
        "state", "prune", "--keep", 5, "--state", state, "--apply", "--backup", backup
    )
    assert code == 1
    assert backup in err
    replica.catch_up()
    assert len(replica.model.examples) == len(EXAMPLES)


def test_a_missing_state_is_not_created(cli, state, tmp_path):
    assert cli("state", "prune", "--keep", 5, "--state", state, "--apply").code == 1
    assert not list(tmp_path.iterdir())


def test_no_category_is_lost():
    examples = [
        *(Learn(f"a{n}", "ant " * (n + 1), ("a",)) for n in (1, 2, 3)),
        Learn("second label", "ant", ("a", "rare")),
        Learn("no words", "！！！", ("blank",)),
        Learn("b", "bee", ("b",)),
    ]
    surplus = pruning.surplus(examples, ModelSettings(), 1, "information")
    assert [example.id for example in surplus] == ["a1", "a2"]
