import random
from unittest.mock import ANY

import pytest

from knnstream import Classifier
from knnstream.events import Forget, Learn
from knnstream.messages.parser import Parser
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.pipeline.plan import plan_sub_batch
from knnstream.state.replica import Replica
from tests.pipeline.streams import TAUGHT, feed, labelled, novel


def test_planning_says_where_to_cut_and_what_to_refuse_and_changes_nothing():
    reserved = {"id": "r", "text": "reserved", "label": "new-abcdef"}
    rows = [reserved, TAUGHT[0], {"id": "q", "text": "你好"}, {"id": "q", "forget": True}]
    model, messages = Model(), [Parser().parse_fields(row) for row in rows]
    digest = model.digest()
    first = plan_sub_batch(model, messages, 0)
    assert (list(first.refused), first.start, first.stop, list(first.teaching)) == ([0], 1, 3, [1])
    assert plan_sub_batch(model, messages, first.stop).teaching == {3: Forget("q", sent_at=ANY)}
    assert model.digest() == digest


class SamplingModel(Model):
    """Samples the first three unlabelled texts as examples, so that their effect shows."""

    def sample(self, document, pending):
        taken = len(self.taxonomy.members.get("sampled", ()))
        return (
            Learn(f"s-{document.id}", document.text, ("sampled",)) if taken + pending < 3 else None
        )


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_is_applied_once_just_after_its_message_however_batches_are_cut(seed):
    rows, rng = labelled(8) + novel(5), random.Random(seed)
    whole, cut = Replica.scratch(SamplingModel()), Replica.scratch(SamplingModel())
    outcome = feed(whole, rows)
    assert [result.model_version for result in outcome.results[8:]] == [8, 9, 10, 11, 11]
    assert outcome.taught == list(range(8))
    results = []
    while (start := len(results)) < len(rows):
        results += feed(cut, rows[start : start + rng.randint(1, 4)], start).results
    assert (results, cut.model.digest()) == (outcome.results, whole.model.digest())


def test_a_redelivered_message_is_not_sampled_again():
    replica = Replica.scratch(SamplingModel())
    for _ in range(2):
        feed(replica, novel(1))
    assert replica.model.version == 1


def test_a_forget_comes_after_the_sample_of_an_earlier_message():
    replica, [row] = Replica.scratch(SamplingModel()), novel(1)
    feed(replica, [row, {"id": f"s-{row['id']}", "forget": True}])
    assert (replica.model.version, len(replica.model.examples)) == (2, 0)


def test_the_library_samples_what_it_observes():
    classifier = Classifier.from_pipeline(Pipeline(Replica.scratch(SamplingModel())))
    classifier.observe_many([row["text"] for row in novel(5)])
    assert len(classifier) == 3
