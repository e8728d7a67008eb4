"""The commands on a state with a sentence encoder."""

import json
import shutil

import pytest

from knnstream import meaning as encoders
from knnstream.meaning import watching_encoding
from tests.encoders import SYNONYMS, build_encoder

LABELS = ("refund", "delivery", "login")
# Each category is taught two of its words, and asked about in others.
TAUGHT, ASKED = (
    [
        {"id": word, "text": f"{word} please", "label": label}
        for label, group in zip(LABELS, SYNONYMS, strict=False)
        for word in group[words]
    ]
    for words in (slice(0, 2), slice(2, 4))
)


class Project:
    def __init__(self, folder, cli):
        self.folder, self.cli, self.state = folder, cli, folder / "tags.db"
        self.encoder = build_encoder(folder / "encoder")
        self.taught, self.asked = self.write("taught", TAUGHT), self.write("asked", ASKED)

    def write(self, name, rows):
        path = self.folder / f"{name}.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    def config(self, **model):
        path = self.folder / "config.yaml"
        path.write_text(json.dumps({"state": {"url": str(self.state)}, "model": model}))
        return path

    def run(self, *arguments, **options):
        """As in a process of its own, which has loaded no encoder yet."""
        encoders._loaded.clear()
        return self.cli(*arguments, "--state", self.state, **options)

    def learn(self, **model):
        assert self.run("learn", self.taught, "-c", self.config(**model)).code == 0

    def configure(self, *options, **model):
        return self.run("state", "configure", "-c", self.config(**model), *options)

    def info(self):
        return json.loads(self.run("state", "info", "--json").out)

    def best(self):
        results = map(json.loads, self.run("tag", self.asked).out.splitlines())
        return [each["candidates"][0]["label"] if each["candidates"] else None for each in results]

    def understands(self):
        return self.best() == [row["label"] for row in ASKED]


@pytest.fixture
def project(tmp_path, cli):
    return Project(tmp_path, cli)


def test_the_encoder_is_turned_on_changed_and_turned_off(project):
    project.learn()
    before, answers = project.info(), project.best()
    assert not project.understands()

    assert "This encodes 6 examples" in project.configure("--dry-run", encoder=project.encoder).out
    assert project.info() == before
    identities = set()
    for encoder in (project.encoder, build_encoder(project.folder / "b", seed=1, dimensions=96)):
        assert project.configure(encoder=encoder).code == 0
        info = project.info()
        assert (info["examples"], info["not_yet_encoded"], project.understands()) == (6, 0, True)
        identities.add(info["encoder_identity"])
    assert len(identities) == 2

    shutil.rmtree(encoder)
    assert project.configure().code == 0
    assert (project.info()["examples"], project.best()) == (6, answers)


def test_described_categories_need_no_examples_and_no_state(project):
    model = {"encoder": project.encoder, "descriptions": dict.fromkeys(LABELS)}
    outcome = project.run("tag", "-c", project.config(**model), stdin="courier\n")
    assert json.loads(outcome.out)["candidates"][0]["label"] == "delivery"
    assert ("categories alone" in outcome.err, project.state.exists()) == (True, False)
    assert "Created the state" in project.configure(**model).err
    assert project.understands()


def test_a_copy_of_the_model_encodes_nothing_again(project):
    project.learn(encoder=project.encoder)
    moved = shutil.move(project.encoder, project.folder / "moved")
    with watching_encoding(pytest.fail):
        outcome = project.configure(encoder=str(moved))
    assert (outcome.code, "encodes" in outcome.out) == (0, False)
    assert project.understands()


def test_an_interrupted_encoding_is_finished_by_running_it_again(project, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    project.learn()
    with monkeypatch.context() as patch:
        patch.setattr(encoders.Encoder, "encode", interrupt)
        assert project.configure(encoder=project.encoder).code != 0
    assert project.info()["not_yet_encoded"] == 6
    monkeypatch.setattr("knnstream_daemon.cli.models.LINE_SECONDS", 0)
    assert "Encoded 6 of 6 examples" in project.configure(encoder=project.encoder).err
    assert project.understands()


def test_a_folder_is_found_from_another_working_folder(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.learn(encoder="encoder")
    monkeypatch.chdir(project.folder.parent)
    assert project.understands()


def damage(encoder):
    with open(f"{encoder}/onnx/model.onnx", "r+b") as file:  # noqa: PTH123
        file.truncate(1000)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (shutil.rmtree, "no such folder"),
        (damage, "is damaged"),
        (lambda encoder: build_encoder(encoder, seed=1), "not the model that encoded"),
    ],
)
def test_without_its_model_a_state_is_neither_taught_nor_asked(project, harm, cause):
    project.learn(encoder=project.encoder)
    before = project.info()
    harm(project.encoder)
    output = project.folder / "results.csv"
    for command in (
        ("learn", project.asked),
        ("tag", project.asked, "-o", output),
        ("tag", project.asked, "--learn"),
        ("replay", project.asked),
        ("review", project.asked),
        ("state", "prune", "--keep", 1),
    ):
        outcome = project.run(*command)
        errors = outcome.err.splitlines()
        assert (outcome.code, len(errors), cause in outcome.err) == (1, 1, True), command
    assert project.info() == before
    assert not output.exists()


def test_commands_that_tag_nothing_need_no_model(project):
    project.learn(encoder=project.encoder, descriptions={"weather": "rain"})
    shutil.rmtree(project.encoder)
    backup = project.folder / "backup.knn"
    for command in (
        ("categories", "list"),
        ("categories", "rename", "login", "account"),
        ("examples", "search", "refund"),
        ("examples", "show", "refund"),
        ("examples", "suspects"),
        ("learn", project.write("forget", [{"id": "refund", "forget": True}])),
        ("state", "export", backup),
        ("state", "import", backup, "--force"),
    ):
        outcome = project.run(*command)
        assert outcome.code == 0, (command, outcome.err)
    assert project.info()["examples"] == 5


def test_a_replaced_model_is_taken_on_by_configure(project):
    project.learn(encoder=project.encoder)
    build_encoder(project.encoder, seed=1)
    assert "is now another model" in project.configure(encoder=project.encoder).out
    assert project.understands()


def test_a_prompt_is_a_setting_whose_change_encodes_the_examples_again(project):
    project.learn(encoder=project.encoder)
    before = project.info()["encoder_identity"]
    outcome = project.configure(encoder=project.encoder, encoder_prompt="about ")
    assert "encodes 6 examples" in outcome.out
    assert project.info()["encoder_identity"] != before
    assert project.understands()


def test_vectors_that_were_pooled_from_the_first_output_serve_until_configure(project, monkeypatch):
    build_encoder(project.encoder, outputs=("last_hidden_state", "sentence_embedding"))
    with monkeypatch.context() as as_released:
        as_released.setattr(encoders, "_is_sentence_vector", lambda output: False)
        project.learn(encoder=project.encoder)
        results = project.run("tag", project.asked).out
    before = project.info()["encoder_identity"]
    assert project.run("tag", project.asked).out == results
    assert project.run("learn", project.asked).code == 0
    assert (project.info()["encoder_identity"], project.info()["not_yet_encoded"]) == (before, 0)
    assert "encodes 12 examples" in project.configure(encoder=project.encoder).out
    assert project.info()["encoder_identity"] != before


def test_a_missing_model_creates_and_changes_no_state(project):
    missing = project.config(encoder=str(project.folder / "missing"))
    for command in (("learn",), ("tag", "--learn")):
        assert "no such folder" in project.run(*command, project.taught, "-c", missing).err
        assert not project.state.exists()
    project.learn()
    before = project.info()
    assert project.configure(encoder=str(project.folder / "missing")).code == 1
    assert project.info() == before


def test_replay_suggests_an_encoder_and_compares_it_with_words_alone(project, cli):
    replay = ("replay", project.asked, "--train", project.taught, "--json", "-")
    assert "--encoder" in cli(*replay).err
    outcome = cli(*replay, "--encoder", project.encoder)
    words, meaning = json.loads(outcome.out)["runs"]
    assert (words["name"], meaning["name"], "--encoder" in outcome.err) == (
        "words",
        "meaning",
        False,
    )
    assert words["scores"]["accuracy"] < meaning["scores"]["accuracy"] == 1
    assert (words["speed"]["encoded_share"], meaning["speed"]["encoded_share"]) == (None, 1)


def test_replay_tries_an_encoder_on_a_copy_of_a_state(project):
    project.learn(title_weight=5)
    before = project.info()
    options = ("--encoder", project.encoder, "--label-rate", 0, "--json", "-")
    words, meaning = json.loads(project.run("replay", project.asked, *options).out)["runs"]
    assert meaning["settings"] == words["settings"] | {"encoder": project.encoder}
    assert (meaning["settings"]["title_weight"], meaning["scores"]["accuracy"]) == (5, 1)
    assert project.info() == before
