import random

import pytest

from knnstream.messages.parser import Parser
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.state.replica import Replica
from knnstream.state.text_memory import RecentTexts
from tests.pipeline.streams import mixed


def run(rows, size, memory):
    pipeline = Pipeline(Replica.scratch(Model()), memory=memory)
    messages, results, refused = [Parser().parse_fields(row) for row in rows], [], []
    while (start := len(results)) < len(rows):
        outcome = pipeline.process(messages[start : start + size()])
        results += outcome.results
        refused += [start + index for index in outcome.refused]
    return refused, results, pipeline.replica.model.digest()


@pytest.mark.parametrize("seed", range(3))
def test_batch_cuts_change_nothing_that_a_label_by_id_teaches(seed):
    rows, rng = mixed(400, seed), random.Random(seed)
    one_by_one = run(rows, lambda: 1, RecentTexts())
    assert set(one_by_one[0]) < set(run(rows, lambda: 1, None)[0])
    assert run(rows, lambda: len(rows), RecentTexts()) == one_by_one
    assert run(rows, lambda: rng.randint(1, 30), RecentTexts()) == one_by_one
