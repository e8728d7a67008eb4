import random

import pytest

from knnstream.events import Document
from knnstream.messages.parser import Parser
from knnstream.model.model import Model
from knnstream.pipeline import STAGES, Pipeline, Span
from knnstream.settings import ModelSettings
from knnstream.state.journal import Mark, ScratchJournal
from knnstream.state.replica import Replica
from tests.pipeline.streams import TAUGHT, feed, labelled, mixed, novel


class CountingJournal(ScratchJournal):
    exchanges = 0

    def exchange(self, *arguments):
        self.exchanges += 1
        return super().exchange(*arguments)


def scratch(**settings):
    return Replica.scratch(Model(ModelSettings().updated(settings)))


def test_a_labelled_message_is_tagged_first_and_the_next_one_sees_it():
    outcome = feed(scratch(), [*TAUGHT, {"text": "退款多久能到账"}])
    assert [result.model_version for result in outcome.results] == [0, 1, 2, 3]
    assert outcome.results[0].status == "unknown"
    assert outcome.results[3].label == "售后/退款"
    assert outcome.taught == [0, 1, 2]
    assert set(outcome.seconds) == set(STAGES)


def test_relabels_and_forgets_give_no_result():
    replica = scratch()
    outcome = feed(
        replica, [*TAUGHT, {"id": "b", "label": "物流/丢件"}, {"id": "c", "forget": True}]
    )
    assert outcome.results[3:] == [None, None]
    assert not outcome.refused
    stored = {id: example.labels for id, example in replica.model.examples.items()}
    assert stored == {"a": ("售后/退款",), "b": ("物流/丢件",)}


def test_a_label_alone_needs_an_id_that_is_stored_at_that_moment():
    relabel = {"id": "a", "label": "其他"}
    outcome = feed(scratch(), [relabel, TAUGHT[0], relabel, {"id": "a", "forget": True}, relabel])
    assert {index: error.reason for index, error in outcome.refused.items()} == {
        0: "unknown_id",
        4: "unknown_id",
    }
    assert "send the text too" in str(outcome.refused[0])


def test_a_label_alone_teaches_a_novel_text_of_the_same_batch():
    replica, [row] = scratch(), novel(1)
    feed(replica, [*labelled(20), row, {"id": row["id"], "label": "named"}])
    assert replica.model.examples[row["id"]].text == row["text"]


def test_a_label_outside_the_fixed_list_is_refused_and_the_rest_goes_on():
    replica = scratch(categories=["售后/退款", "账号/登录"])
    outcome = feed(replica, TAUGHT)
    assert outcome.refused[1].reason == "not_teachable"
    assert [result is None for result in outcome.results] == [False, True, False]
    assert list(replica.model.examples) == ["a", "c"]
    assert replica.marks == {"topic:0": Mark(3, 3)}


def test_a_birth_is_reported_once_and_later_messages_get_its_label():
    replica, rows = scratch(), labelled(40) + novel(20)
    outcome = feed(replica, rows)
    [born] = outcome.births
    assert (outcome.results[-1].status, outcome.results[-1].label) == ("discovered", born.label)
    again = feed(replica, rows)
    assert (again.births, again.taught, again.results[-1].label) == ([], [], born.label)


def test_marks_move_over_records_that_did_not_parse():
    replica = scratch()
    Pipeline(replica).process([], {"topic:0": Span(0, 4)})
    message = Parser().parse_fields(TAUGHT[0], "topic:0", 6)
    Pipeline(replica).process([message], {"topic:0": Span(4, 9)})
    assert replica.marks == {"topic:0": Mark(9, 9)}


@pytest.mark.parametrize(
    ("rows", "trips"), [(novel(50), 3), (labelled(50), 2), (labelled(25) + novel(25), 3)]
)
def test_round_trips_of_a_batch(rows, trips):
    """One to catch up, one for labels and samples of the traffic, and one for novel texts."""
    journal = CountingJournal(Model())
    replica = Replica(journal)
    Pipeline(replica).upload([Document(str(n), "earlier") for n in range(1024)])  # Steps grow.
    journal.exchanges = 0
    feed(replica, rows)
    assert journal.exchanges == trips


def run(rows, sizes, settings):
    replica, results, refused, births, start = scratch(**settings), [], [], [], 0
    while start < len(rows):
        batch = rows[start : start + next(sizes)]
        outcome = feed(replica, batch, start)
        results += outcome.results
        refused += [(start + index, error.reason) for index, error in outcome.refused.items()]
        births += outcome.births
        start += len(batch)
    return results, refused, births, replica.marks, replica.model.digest()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "settings",
    [{}, {"max_examples": 6}, {"multi_label": True}, {"discovery": {"max_clusters": 3}}],
    ids=str,
)
def test_batch_cuts_change_no_result(seed, settings):
    settings = settings | {"discovery": {"min_size": 3, **settings.get("discovery", {})}}
    rows, rng = mixed(300, seed), random.Random(seed)
    one_by_one = run(rows, iter(lambda: 1, None), settings)
    _, refused, births, *_ = one_by_one
    assert refused
    assert births
    assert run(rows, iter([len(rows)]), settings) == one_by_one
    assert run(rows, iter(lambda: rng.randint(1, 30), None), settings) == one_by_one
