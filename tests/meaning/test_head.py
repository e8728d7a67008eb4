"""The second head: what it adds to the words, and that it keeps the model's promises."""

import numpy as np
import pytest

from knnstream import Classifier
from knnstream.errors import EncoderError
from knnstream.events import Document, Forget, Learn, Vectors
from knnstream.meaning import Encoder, load_encoder
from knnstream.messages.message import Message
from knnstream.pipeline import Pipeline
from knnstream.state.replica import Replica
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.operations.opening import open_replica
from knnstream_daemon.stores import open_store
from tests.encoders import build_encoder
from tests.texts import corpus, discover, topic_texts

TAUGHT = {
    "i want a refund": "billing/refund",
    "refund please": "billing/refund",
    "where is my delivery": "shipping/late",
    "the delivery is late": "shipping/late",
    "lost my password": "account/login",
    "about the password": "account/login",
}
PARAPHRASES = ["reimbursement money", "parcel courier", "login credentials"]
LABELS = ["billing/refund", "shipping/late", "account/login"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return build_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def encoded(monkeypatch):
    """The texts that any encoder has been given."""
    texts, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, new: texts.extend(new) or encode(self, new))
    return texts


def taught(**settings):
    classifier = Classifier(**settings)
    classifier.learn_many(TAUGHT, TAUGHT.values(), ids=range(len(TAUGHT)))
    return classifier


def labels(classifier, texts=PARAPHRASES):
    return [result.label for result in classifier.tag_many(texts)]


def head(classifier):
    return classifier.model.engine._scorer.meaning._head


def test_a_paraphrase_that_shares_no_word_gets_the_label(encoder):
    assert labels(taught()) == [None] * 3
    assert labels(taught(encoder=encoder)) == LABELS


def test_another_subject_is_still_novel(encoder):
    result = taught(encoder=encoder).tag_one("storm forecast rain")
    assert (result.status, result.reason) == ("unknown", "novel")


def test_a_text_between_siblings_gets_their_parent(encoder):
    classifier = Classifier(encoder=encoder, margin=0.3)
    names = ["shop/refund"] * 2 + ["shop/late"] * 2 + ["login"] * 2
    classifier.learn_many(TAUGHT, names)
    result = classifier.tag_one("repayment money parcel courier")
    assert (result.status, result.label) == ("partial", "shop")


def test_each_of_an_examples_labels_learns_its_meaning(encoder):
    classifier = Classifier(encoder=encoder, multi_label=True)
    classifier.learn_many(TAUGHT, TAUGHT.values())
    classifier.learn_many(["storm today", "about the storm"], [["weather", "urgent"]] * 2)
    candidates = classifier.tag_one("rain forecast").candidates
    assert {each.label for each in candidates[:2]} == {"weather", "urgent"}
    assert sorted(classifier.tag_one("rain forecast").labels) == ["urgent", "weather"]


def test_the_nearest_examples_of_a_paraphrase_are_shown(encoder):
    result = taught(encoder=encoder).tag_one("reimbursement money", explain=True)
    assert {each.id for each in result.neighbors[:2]} == {"0", "1"}


def test_a_correction_wins_over_the_meaning(encoder):
    classifier = taught(encoder=encoder)
    classifier.learn_one("reimbursement money", "account/login")
    assert classifier.tag_one("Reimbursement money!").label == "account/login"


def test_only_doubtful_texts_are_encoded(encoder, encoded):
    classifier = Classifier(encoder=encoder)
    classifier.learn_many(*corpus(["a", "b", "c"], 60))
    encoded.clear()
    classifier.tag_many([*topic_texts("a", 50, seed=1), "storm forecast", ""])
    assert "storm forecast" in encoded
    assert len(encoded) <= 10


def test_an_encoder_that_knows_nothing_of_the_texts_loses_its_say(encoder):
    texts, names = corpus([f"topic{number}" for number in range(12)], 80, own=1, shared=6)
    classifier = Classifier(encoder=encoder)
    first = head(classifier).totals[0]["trust"]
    classifier.learn_many(texts, names)
    assert head(classifier).totals[0]["trust"] < first


def test_forgetting_takes_back_exactly_what_was_given(encoder):
    classifier = Classifier(encoder=encoder)
    texts, names = corpus(["a", "b", "c", "d"], 20)
    ids = classifier.learn_many(texts + texts[:9], names + names[9:18], ids=range(89))
    classifier.merge("a", "b")
    classifier.delete("c")
    classifier.learn_one("reimbursement", "takes the number of c", id="new")
    arrays = head(classifier)
    expected = np.zeros_like(arrays.learned)
    for example, vector in zip(arrays.examples, arrays.vectors.astype(np.int64), strict=True):
        for number, coefficient in zip(example["categories"], example["coefficients"], strict=True):
            expected[number] += int(coefficient) * int(example["factor"]) * vector
    assert expected.any()
    assert (arrays.learned == expected).all()

    for id in [*ids, "new"]:
        classifier.forget(id)
    arrays = head(classifier)
    assert not any(
        each.any() for each in (arrays.learned, arrays.sums, arrays.total, arrays.vectors)
    )


def test_a_loaded_model_goes_on_as_the_saved_one_would(encoder, tmp_path, encoded):
    classifier = taught(encoder=encoder, descriptions={"news/sports": "football"})
    classifier.save(tmp_path / "model")
    encoded.clear()
    loaded = Classifier.load(tmp_path / "model")
    assert not encoded
    for each in (classifier, loaded):
        each.learn_many(*corpus(["a", "b"], 10))
        each.forget(0)
    assert loaded.model.digest() == classifier.model.digest()
    assert loaded.tag_many(PARAPHRASES) == classifier.tag_many(PARAPHRASES)


def test_how_messages_are_cut_changes_nothing(encoder):
    messages = [
        Message(Document(str(n), text), Learn(str(n), text, (label,)) if n % 3 else None)
        for n, (text, label) in enumerate(zip(*corpus(["a", "b", "c"], 20, own=1), strict=True))
    ]
    runs = []
    for size in (1, 7, 60):
        model = Classifier(encoder=encoder).model
        process = Pipeline(Replica.scratch(model)).process
        batches = [process(messages[start : start + size]) for start in range(0, 60, size)]
        runs.append(([result for each in batches for result in each.results], model.digest()))
    assert runs[0] == runs[1] == runs[2]


def test_adopted_and_relabelled_texts_get_vectors(encoder):
    classifier = taught(encoder=encoder)
    classifier.observe_one("soccer match today", id="seen")
    classifier.relabel("seen", "sports")
    classifier.relabel(0, "billing/other")
    classifier.rename(discover(classifier, "x", 40), "new")
    assert len(classifier) > 10
    assert all(each.vector for each in classifier.model.examples.values())


def test_the_encoder_comes_changes_and_goes_and_the_words_stay_as_they_are(encoder, tmp_path):
    model = (classifier := taught()).model
    words = {name: bytes(part) for name, part in model.saved().engine.items()}
    other = build_encoder(tmp_path, seed=1, dimensions=48)
    for name, expected in [(encoder, LABELS), (other, LABELS), (None, [None] * 3)]:
        model.reconfigure(model.settings.updated({"encoder": name}))
        assert labels(classifier) == expected
    assert {name: bytes(part) for name, part in model.saved().engine.items()} == words
    assert not any(each.vector for each in model.examples.values())


def test_a_vector_of_a_text_that_has_since_changed_is_not_taken(encoder):
    model = taught().model
    model.apply([model.configure(model.settings.updated({"encoder": encoder}))])
    [late] = model.missing_vectors()
    assert isinstance(late, Vectors)
    model.apply([Learn("0", "i want a storm", ("weather",)), Forget("1"), late])
    assert [id for id, each in model.examples.items() if not each.vector] == ["0"]


def test_other_files_under_the_same_name_are_refused_before_anything_is_learned(tmp_path):
    name = build_encoder(tmp_path / "encoder")
    taught(encoder=name).save(tmp_path / "model")
    build_encoder(tmp_path / "encoder", seed=1)
    load_encoder(name, fresh=True)  # as a new process would
    with pytest.raises(EncoderError, match="not the model that encoded"):
        Classifier.load(tmp_path / "model")


def test_replicas_learn_the_writers_vectors_and_encode_nothing(encoder, tmp_path, encoded):
    config, settings = StateConfig(url=str(tmp_path / "state.db")), Classifier().model.settings
    events = [Learn(str(n), text, (label,)) for n, (text, label) in enumerate(TAUGHT.items())]
    with open_store(config) as first, open_store(config) as second:
        writer, unaware = open_replica(first, settings), open_replica(second)
        writer.append(events[:3])
        writer.configure(settings.updated({"encoder": encoder}))
        unaware.append(events[3:5])  # It has not seen the change yet.
        Pipeline(unaware).process([Message(Document("5", events[5].text), events[5])])
        writer.catch_up()
    assert sorted(encoded) == sorted(TAUGHT)
    assert all(each.vector for each in writer.model.examples.values())
    assert writer.model.digest() == unaware.model.digest()
