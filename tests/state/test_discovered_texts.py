"""The texts of discovered categories: kept where they teach, and dropped once deleted."""

from msgspec import msgpack

from knnstream import Classifier
from knnstream.messages.parser import Parser
from knnstream.model.model import Model
from knnstream.model.saved import SavedModel
from knnstream.pipeline import Pipeline
from knnstream.pipeline.importing import ImportPlan
from knnstream.state.migrations import RecordDecoder
from knnstream.state.replica import Replica
from tests.texts import discover, starter, topic_texts


def test_a_category_that_was_deleted_in_format_1_loses_its_texts_and_stays_quiet():
    classifier = starter()
    discover(classifier, "lottery")
    stored = msgpack.decode(msgpack.encode(classifier.model.saved().record))
    for cluster in stored["discovery"]["clusters"]:
        if cluster["name"]:
            cluster.update(name="", rejected=True)
            texts = [member["text"] for member in cluster["members"]]
    record = RecordDecoder().model(msgpack.encode(stored | {"built_with": ""}), format=1)
    assert not [text for text in texts if text.encode() in msgpack.encode(record)]

    model = Model.from_saved(SavedModel(record, {}))
    classifier = Classifier.from_pipeline(Pipeline(Replica.scratch(model)))
    results = classifier.observe_many(topic_texts("lottery", 40, seed=1))
    assert {result.status for result in results} == {"unknown"}


def test_an_imported_label_for_a_member_teaches_the_same_where_no_cluster_formed():
    classifier = starter()
    member = classifier.model.members(discover(classifier, "lottery"))[0]
    plan = ImportPlan([Parser().parse_fields({"id": member.id, "label": "prizes"})], print)
    events, _ = plan.changes(classifier.model)
    model = starter().model
    model.apply(events)
    assert model.members("prizes") == [member]
