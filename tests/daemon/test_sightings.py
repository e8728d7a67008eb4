"""Which of an id's messages a label means."""

import pytest

from knnstream_daemon.corrections.sightings import meant_by
from knnstream_daemon.stores.recent import Sighting


def text(source, offset, time):
    return Sighting(source, offset, time, False)


def forget(source, offset, time):
    return Sighting(source, offset, time, True)


LABEL = text(0, 10, 100)
CASES = {
    "offsets order a partition": ([text(1, 6, 20), text(1, 5, 30)], 0),
    "timestamps order two partitions": ([text(1, 1, 40), text(2, 9, 30)], 0),
    "a text after the label in its partition": ([text(0, 9, 100), text(0, 11, 100)], 0),
    "a text after the label elsewhere": ([text(1, 1, 90), text(1, 2, 110)], 0),
    "the only text, by a clock that is ahead": ([text(1, 1, 110)], 0),
    "a forget after the label in its partition": ([text(1, 1, 90), forget(0, 11, 101)], 0),
    "a forget that overtook its text": ([forget(2, 0, 60), text(1, 1, 50)], 0),
    "a forget by a clock that is behind": ([text(1, 1, 50), forget(2, 0, 40)], 1),
    "a text that is read again after its forget": (
        [text(1, 1, 5), forget(1, 2, 5), text(1, 1, 5)],
        1,
    ),
    "a new text after a forget": ([text(1, 1, 50), forget(2, 0, 60), text(1, 2, 70)], 2),
}


@pytest.mark.parametrize("case", CASES)
def test_a_label_means_the_latest_text_before_it(case):
    log, meant = CASES[case]
    assert meant_by(LABEL, log) == log[meant]


def test_a_label_before_its_text_in_one_partition_means_nothing():
    assert meant_by(LABEL, [text(0, 11, 100)]) is None
