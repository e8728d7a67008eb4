"""Every version must open a state of format 1. Never write the file again to make this pass.

It holds a snapshot with a renamed and two discovered categories, and then a journal with every
kind of event. Its index has another fingerprint, as that of an earlier version would.
"""

import gzip
from pathlib import Path

import pytest

from knnstream.events import Document, Learn
from knnstream.journal import Mark
from knnstream_daemon.config import StateConfig
from knnstream_daemon.stores import open_replica, open_store
from tests.pipeline.streams import feed

SIZES = {
    "adopted": 11,
    "delivery/late": 5,
    "new-3765d4": 14,
    "shop/refund": 9,
    "售后/退款": 1,
    "财务/发票": 1,
    "账号/验证码": 1,
    "配送/延误": 1,
}


@pytest.fixture
def replica(tmp_path):
    path = tmp_path / "state.db"
    path.write_bytes(gzip.decompress(Path(__file__).with_name("format-1.db.gz").read_bytes()))
    with open_store(StateConfig(url=str(path))) as store:
        yield open_replica(store, write=True)


def test_all_that_was_stored_comes_back(replica):
    model = replica.model
    assert {each.label: each.size for each in model.categories() if each.size} == SIZES
    assert model.examples["d"] == Learn("d", "发票抬头写错了", ("财务/发票",), "发票")
    assert model.resolve("物流/延误") == "配送/延误"
    assert model.settings.min_confidence == 0.4
    assert replica.marks == {"topic:0": Mark(52, 52)}
    assert model.tag([Document("x", "退款什么时候到账")])[0].label == "售后/退款"


def test_this_version_takes_it_over_and_goes_on_learning(replica):
    assert replica.configure(replica.model.settings)
    rows = [{"text": "优惠券不能用", "label": "促销/优惠券"}, {"text": "优惠券不能用"}]
    assert feed(replica, rows, 52).results[1].label == "促销/优惠券"
