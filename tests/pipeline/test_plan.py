from unittest.mock import ANY

from knnstream.events import Forget
from knnstream.messages.parser import Parser
from knnstream.model.model import Model
from knnstream.pipeline.plan import plan_sub_batch
from knnstream.state.replica import Replica
from tests.pipeline.streams import TAUGHT, feed, novel


def test_planning_says_where_to_cut_and_what_to_refuse_and_changes_nothing():
    reserved = {"id": "r", "text": "reserved", "label": "new-abcdef"}
    rows = [reserved, TAUGHT[0], {"id": "q", "text": "你好"}, {"id": "q", "forget": True}]
    model, messages = Model(), [Parser().parse_fields(row) for row in rows]
    digest = model.digest()
    first = plan_sub_batch(model, messages, 0)
    assert (list(first.refused), first.start, first.stop, list(first.teaching)) == ([0], 1, 3, [1])
    assert plan_sub_batch(model, messages, first.stop).teaching == {3: Forget("q", sent_at=ANY)}
    assert model.digest() == digest


def test_a_redelivered_message_is_not_sampled_again():
    replica = Replica.scratch(Model())
    for _ in range(2):
        feed(replica, novel(1))
    assert replica.model.traffic.offered == 1


def test_a_forget_comes_after_the_sample_of_an_earlier_message():
    replica, rows = Replica.scratch(Model()), novel(100)
    feed(replica, [*rows, {"id": rows[-1]["id"], "forget": True}])
    assert [row["id"] in replica.model.traffic for row in rows[-2:]] == [True, False]
