"""Work that is too much for one event is journalled in slices, which all replicas apply."""

import math

from knnstream.events import Learn
from knnstream_daemon import connect as live_classifier
from tests.texts import requests

LABELS = [f"topic{number}" for number in range(20)]


def lessons(count):
    rows = enumerate(zip(*requests(count, 0, LABELS), strict=True))
    return [Learn(str(number), text, (label,)) for number, (text, label) in rows]


def test_replicas_take_turns_at_the_fit_that_a_merge_leaves_and_end_alike(join, config):
    first, second = join(config), join(config)
    first.append(lessons(18_000))
    first.append([first.model.merge(LABELS[0], LABELS[1], "token")])
    second.catch_up()
    assert not second.model.is_fitted

    assert first.refit()
    second.refit(rest=math.inf)  # It is not its turn, so soon after the other's slice.
    assert second.position == first.position
    while first.refit() and second.refit():
        pass
    for each in (first, second):
        each.catch_up()
        assert each.model.is_fitted
    assert first.model.digest() == second.model.digest()


def test_a_large_category_is_deleted_in_parts(join, config):
    follower = join(config)
    follower.append([Learn(each.id, each.text, ("big/one",)) for each in lessons(600)])
    follower.append([Learn("both", "two labels", ("big/two", "kept")), Learn("k", "x", ("kept",))])
    before = follower.position.sequence
    with live_classifier(config.url, prefix=config.prefix) as classifier:
        classifier.delete("big")
    follower.catch_up()
    assert follower.position.sequence - before >= 3
    left = {id: each.labels for id, each in follower.model.examples.items()}
    assert left == {"both": ("kept",), "k": ("kept",)}
    assert follower.model.is_fitted
