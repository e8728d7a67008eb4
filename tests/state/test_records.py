"""What is stored stays readable, and teaches the same, when the live classes change."""

import io

import pytest
from msgspec import structs

from knnstream.events import Configure, Forget, Learn, Relabel
from knnstream.model.model import Model
from knnstream.model.saved import SavedModel
from knnstream.state.snapshot import read_snapshot, write_snapshot
from tests.texts import discover, starter


def reopened(saved):
    file = io.BytesIO()
    write_snapshot(saved, file)
    return read_snapshot(io.BytesIO(file.getvalue()))[0]


def test_a_retired_setting_is_dropped_and_a_new_one_gets_its_default():
    model = starter(margin=0.2).model
    record, engine = model.saved()
    settings = record.settings | {"retired": 1, "index": record.settings["index"] | {"retired": 2}}
    del settings["multi_label"]
    opened = reopened(SavedModel(structs.replace(record, settings=settings), engine))
    assert (opened.settings, opened.examples) == (model.settings, model.examples)

    opened.apply([Configure(settings | {"margin": 0.1})])
    assert opened.settings.margin == 0.1


def test_the_engine_of_another_version_is_dropped_unread():
    model = starter().model
    record = structs.replace(model.saved().record, built_with="another version")
    file = io.BytesIO()
    write_snapshot(SavedModel(record, {"slots": bytes(100_000)}), file)
    file.seek(0)
    opened, _ = read_snapshot(file)
    opened.rebuild()
    assert opened.digest() == model.digest()
    assert file.tell() < 100_000


def test_examples_are_stored_as_they_were_last_taught():
    model = Model()
    model.apply([Learn(id, f"text {id}", (f"label {id}",)) for id in "abcd"])
    model.apply([Relabel("b", ("label c",)), Learn("a", "edited", ("label a",))])
    model.apply([model.rename("label d", "renamed", "token")])
    assert list(reopened(model.saved()).examples) == ["c", "d", "b", "a"]


def test_every_field_of_a_novel_cluster_is_stored():
    classifier = starter()
    discover(classifier, "kept")
    classifier.delete(discover(classifier, "deleted"))
    clusters = reopened(classifier.model.saved()).discovery.clusters.by_number
    assert clusters == classifier.model.discovery.clusters.by_number


@pytest.fixture
def adoption():
    classifier = starter()
    return classifier.model.rename(discover(classifier, "new"), "adopted", "token")


def test_an_adoption_teaches_the_same_where_no_cluster_formed(adoption):
    model = starter().model
    model.apply([adoption])
    assert len(adoption.members) > 10
    assert model.members("adopted") == list(adoption.members)
    assert model.resolve(adoption.source) == "adopted"


def test_a_forget_or_a_label_that_overtakes_an_adoption_stands(adoption):
    model, (forgotten, labelled, *rest) = starter().model, adoption.members
    model.apply([Forget(forgotten.id), Learn(labelled.id, labelled.text, ("other",)), adoption])
    assert model.members("adopted") == rest
    assert model.examples[labelled.id].labels == ("other",)
