import io
import random

import pytest

from knnstream import Classifier, SettingsError, SnapshotError
from knnstream.events import Learn
from knnstream.model.saved import reserve_memory
from knnstream.state.snapshot import read_snapshot, write_snapshot
from tests.texts import discover, starter, topic_texts


@pytest.fixture(scope="module", params=["as they are", "compressed"])
def saved(request):
    file = io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        limit = 0 if request.param == "compressed" else 1 << 40
        patch.setattr("knnstream.state.snapshot._COMPRESSED_FROM", limit)
        patch.setattr("knnstream.state.snapshot._PIECE", 100_000)
        write_snapshot(starter().model.saved(), file, b"position")
    return file.getvalue()


def test_the_attachment_comes_back(saved):
    assert read_snapshot(io.BytesIO(saved))[1] == b"position"


def test_a_large_model_is_compressed_and_goes_on_learning_alike(monkeypatch):
    monkeypatch.setattr("knnstream.model.saved._EXAMPLES_AT_ONCE", 2)
    classifier, file = starter(), io.BytesIO()
    classifier.learn_one("快递到哪了 " * 100, "物流")
    write_snapshot(classifier.model.saved(), file, large := b"position" * 1_000_000)
    loaded, attachment = read_snapshot(io.BytesIO(file.getvalue()))
    assert (attachment == large, file.tell() < len(large) / 2) == (True, True)
    for model in (classifier.model, loaded):
        model.apply([Learn("new", "发票怎么开", ("发票",))])
    assert loaded.digest() == classifier.model.digest()


def test_any_cut_or_changed_bit_is_refused(saved):
    rng = random.Random(0)
    edges = [*range(120), *range(len(saved) - 40, len(saved))]
    for position in edges + rng.sample(range(len(saved)), 100):
        changed = bytearray(saved)
        changed[position] ^= 1 << rng.randrange(8)
        for damaged in (saved[:position], changed):
            with pytest.raises(SnapshotError):
                read_snapshot(io.BytesIO(damaged))


def test_a_newer_format_is_refused(saved):
    with pytest.raises(SnapshotError, match="format 99"):
        read_snapshot(io.BytesIO(saved[:10] + bytes([99]) + saved[11:]))


@pytest.mark.parametrize("share_reserved", [0, 0.5, 1.1])
def test_a_saved_model_ignores_later_events(share_reserved):
    classifier = starter()
    label = discover(classifier, "new")
    memory = reserve_memory(int(share_reserved * classifier.model.saved_size()))
    digest, saved = classifier.model.digest(), classifier.model.saved(memory)
    classifier.rename(label, "named")
    file = io.BytesIO()
    write_snapshot(saved, file)
    assert read_snapshot(io.BytesIO(file.getvalue()))[0].digest() == digest


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    starter().save(tmp_path / "model")
    monkeypatch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError("disk full")))
    with pytest.raises(OSError, match="disk full"):
        Classifier().save(tmp_path / "model")
    assert len(Classifier.load(tmp_path / "model")) == 3
    assert [each.name for each in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("segmenter", ["rjieba", "jieba"])
def test_an_edited_dictionary_rebuilds_the_index_and_loses_nothing(tmp_path, segmenter):
    dictionary = tmp_path / "words.txt"
    dictionary.write_text("极速退款 10 n\r\n\r\n", encoding="utf-8-sig")
    classifier = starter(user_dictionary=dictionary, segmenter=segmenter)
    classifier.learn_one("极速退款和闪电换货", "权益")
    label = discover(classifier, "new")
    assert "极速退款" in classifier.tag_one("极速退款", explain=True).terms
    classifier.save(tmp_path / "model")

    dictionary.write_text("闪电换货\n", encoding="utf-8-sig")
    assert "极速退款" in Classifier.load(tmp_path / "model").tag_one("极速退款", explain=True).terms
    edited = Classifier.load(tmp_path / "model", user_dictionary=dictionary)
    terms = edited.tag_one("极速退款和闪电换货", explain=True).terms
    assert "闪电换货" in terms
    assert "极速退款" not in terms
    assert edited.model.examples == classifier.model.examples
    assert edited.tag_one(topic_texts("new", 1, seed=1)[0]).label == label


def test_a_dictionary_that_is_not_utf8_is_refused(tmp_path):
    (tmp_path / "words.txt").write_text("极速退款", encoding="gbk")
    with pytest.raises(SettingsError, match="not UTF-8"):
        Classifier(user_dictionary=tmp_path / "words.txt")


def test_another_algorithm_version_rebuilds_from_the_examples(saved, monkeypatch):
    monkeypatch.setattr("knnstream.engine.fingerprint.ALGORITHM", 0)
    model, _ = read_snapshot(io.BytesIO(saved))
    assert not model.has_engine
    model.reconfigure(model.settings)
    assert model.digest() == starter().model.digest()
