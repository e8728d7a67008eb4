"""A forget reaches every text of its id, through whichever command it comes."""

import pytest

from knnstream import Classifier
from knnstream.model import forgotten
from knnstream_daemon import connect
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store
from tests.cli.message_files import STARTERS, from_lines, to_lines
from tests.texts import topic_texts

PASSPORT = {"id": "p", "text": "my passport is qx4471", "label": "account"}
UNRELATED = {"id": "p", "text": "the parcel never arrived", "label": "parcel"}
FORGET = {"id": "p", "forget": True}


class State:
    def __init__(self, cli, folder):
        self.cli, self.folder, self.path = cli, folder, folder / "state.db"

    def run(self, *arguments, rows=()):
        done = self.cli(*arguments, "--state", self.path, stdin=to_lines(rows))
        assert done.code == 0, done.err
        return done.out

    def stream(self, *rows):
        return from_lines(self.run("tag", "--learn", rows=rows))

    def learn(self, *rows):
        return self.run("learn", "-", rows=rows)

    def back_up(self, name="backup"):
        self.run("state", "export", self.folder / name)
        return self.folder / name

    def restore(self, backup):
        self.run("state", "import", backup, "--force")

    def holds(self, text):
        return any(text.encode() in file.read_bytes() for file in self.folder.glob("state.db*"))

    def model(self):
        with open_store(StateConfig(url=str(self.path))) as store:
            return open_replica(store).model


@pytest.fixture
def state(cli, tmp_path):
    state = State(cli, tmp_path)
    state.stream(*STARTERS)
    return state


def test_a_restore_brings_back_no_displaced_example(state):
    state.stream(PASSPORT, UNRELATED)
    state.run("categories", "delete", "parcel", "--yes")
    backup = state.back_up()
    state.stream(FORGET)
    state.restore(backup)
    assert not state.holds("qx4471")


def test_a_restore_brings_back_no_sampled_message(state):
    state.stream({"id": "p", "text": STARTERS[0]["text"] + " qx4471"})
    backup = state.back_up()
    assert Classifier.load(backup).forget("p")
    state.stream(FORGET)
    state.restore(backup)
    assert not state.model().holds("p")


def test_a_forget_outlasts_a_restore_from_before_its_text(state):
    before = state.back_up("before")
    state.stream(PASSPORT)
    after = state.back_up("after")
    state.stream(FORGET)
    state.restore(before)
    state.restore(after)
    assert not state.holds("qx4471")


def test_learn_journals_a_forget_of_what_is_not_stored_and_only_once(state):
    state.stream(PASSPORT)
    backup = state.back_up()
    state.run("categories", "delete", "account", "--yes")
    state.learn(FORGET)
    digest = state.model().digest()
    state.learn(FORGET)
    assert state.model().digest() == digest
    state.restore(backup)
    assert not state.holds("qx4471")


def test_learn_forgets_an_id_before_it_teaches_it_anew_and_only_once(state):
    state.stream(PASSPORT, UNRELATED)
    rows = FORGET, {"id": "p", "text": "a wholly new text", "label": "account"}
    state.learn(*rows)
    model = state.model()
    assert (model.examples["p"].text, state.holds("qx4471")) == ("a wholly new text", False)
    state.learn(*rows)
    assert state.model().digest() == model.digest()


def test_learn_gives_a_label_by_id_to_the_latest_text(state):
    state.stream(PASSPORT)
    state.stream({"id": "p", "text": STARTERS[0]["text"] + "呀"})
    assert state.learn({"id": "p", "label": "财务"}).startswith("1 added")
    taught = {each.text: each.labels for each in state.model().examples.values()}
    assert taught[PASSPORT["text"]] == ("account",)
    assert taught[STARTERS[0]["text"] + "呀"] == ("财务",)


def test_deleting_a_discovered_category_drops_its_older_texts_and_repeats(state, tmp_path):
    texts = topic_texts("lottery", 130, shared=6)
    rows = [{"id": f"n{number}", "text": text} for number, text in enumerate(texts + texts[-5:])]
    label = state.stream({"id": "kept", "text": PASSPORT["text"]}, *rows)[-1]["label"]
    (tmp_path / "later.yaml").write_text("model: {rules: [{pattern: '.', label: ruled}]}")
    state.run("state", "configure", "-c", tmp_path / "later.yaml")
    state.run("categories", "delete", label)
    assert not [text for text in texts if state.holds(text)]
    assert state.learn({"id": "kept", "label": "account"}).startswith("1 added")


def test_a_restore_stops_if_forgets_since_the_backup_are_no_longer_known(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(forgotten, "REMEMBERED_IDS", 3)
    backup, path = tmp_path / "backup.knn", tmp_path / "state.db"
    with connect(path) as classifier:
        classifier.learn_one(PASSPORT["text"], "account", id=0)
        classifier.save(backup)
        for id in range(4):
            classifier.forget(id)
    restore = "state", "import", backup, "--force", "--state", path
    assert "cannot tell" in cli(*restore).err
    assert cli(*restore, "--with-forgotten").code == 0
