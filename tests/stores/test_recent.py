"""What both stores remember of recent messages."""

import pytest
from msgspec.structs import replace

from knnstream.errors import TryLater
from knnstream.events import Document, Forget, Learn
from knnstream.state.text_memory import RecentTexts
from knnstream_daemon.config.schema import StateConfig
from knnstream_daemon.stores.recent import Sighting
from tests.pipeline.streams import feed, novel


def seen(numbers):
    return [(f"m{number}", 3, number, 1000 + number, False) for number in numbers]


def offsets(log, *ids):
    log.catch_up()
    return {id: [s.offset for s in found] for id, found in log.find(ids, log.limit).items()}


def test_the_last_ids_are_found_by_every_replica_and_older_ones_by_none(config, join, monkeypatch):
    monkeypatch.setattr("knnstream_daemon.stores.recent.RUN_RECORDS", 40)
    config = replace(config, recent_ids=100)
    writer, follower, latecomer = (join(config).journal.recent.ids for _ in range(3))
    for start in range(0, 420, 7):
        writer.append(seen(range(start, start + 7)))
        assert follower.catch_up()
    writer.append([("m400", 2**32 - 2, 2**48 - 1, 5, True)])
    for log in (follower, latecomer):
        found = offsets(log, *(f"m{number}" for number in range(420)))
        assert list(found) == [f"m{number}" for number in range(321, 420)]
        assert log.find(["m400"], 100)["m400"] == [
            Sighting(3, 400, 1400, False),
            Sighting(2**32 - 2, 2**48 - 1, 5, True),
        ]
        assert 100 <= log.held < 107


@pytest.mark.parametrize("batch_size", [1, 342, 500])
def test_an_id_takes_at_most_32_bytes_of_redis(redis_server, unique_name, join, batch_size):
    store = join(StateConfig(url=redis_server.url, prefix=unique_name, recent_ids=2000)).journal
    for start in range(0, 3000, batch_size):
        store.recent.ids.append(seen(range(start, start + batch_size)))
    store.recent.ids.catch_up()
    redis = store._client.redis
    keys = redis.keys(f"{unique_name}:*:ids*")
    assert (
        24 < sum(redis.memory_usage(key, samples=0) for key in keys) / store.recent.ids.held <= 32
    )


def test_a_reader_starts_again_when_redis_has_lost_what_it_read(redis_server, unique_name, join):
    store = join(StateConfig(url=redis_server.url, prefix=unique_name)).journal
    log = store.recent.ids
    log.append(seen([1]))
    log.append(seen([2]))
    log.catch_up()
    store._client.redis.rpop(f"{unique_name}:{{state}}:ids")
    log.append(seen([3]))
    assert not log.catch_up()
    assert offsets(log, "m1", "m2", "m3") == {"m1": [1], "m3": [3]}


def test_marks_do_not_pass_ids_that_redis_has_lost(redis_server, unique_name, join):
    replica = join(StateConfig(url=redis_server.url, prefix=unique_name))
    replica.journal.recent.ids.append(seen([0]))
    replica.journal._client.redis.rpop(f"{unique_name}:{{state}}:ids")
    with pytest.raises(TryLater, match="lost its last writes"):
        feed(replica, novel(1))
    assert replica.marks == {}
    replica.journal.recent.ids.append(seen([0]))
    feed(replica, novel(1))
    assert replica.marks == {"topic:0": (1, 1)}


@pytest.mark.parametrize("in_process", [True, False])
def test_the_latest_texts_are_kept_and_a_long_one_counts_as_several(config, join, in_process):
    memory = RecentTexts(4) if in_process else join(replace(config, recent_texts=4)).journal.recent
    short = {id: Document(id, f"text {id}", "title") for id in "abcde"}
    memory.update(short)
    assert memory.recall(short) == {id: short[id] for id in "bcde"}
    memory.update({"b": Document("b", "长" * 1200), "c": None})
    assert {id: len(each.text) for id, each in memory.recall(short).items()} == {"b": 1200, "e": 6}


def test_an_import_a_forget_and_a_delete_supersede_recent_messages(config, join):
    replica = join(config)
    replica.append([Learn("m0", "退款什么时候到账", ("退款",))])
    recent, ids = replica.journal.recent, ["m0", "m1", "m2", "m3"]
    recent.update({id: Document(id, "an earlier text") for id in ids})
    recent.ids.append(seen(range(4)))
    replica.append(
        [replica.model.delete("退款", "token"), Learn("m1", "新", ("甲",)), Forget("m2")]
    )
    recent.ids.catch_up()
    assert list(recent.recall(ids)) == ["m3"]
    assert [id for id, found in recent.ids.find(ids, 100).items() if not found[-1].is_forget] == [
        "m3"
    ]


def test_the_texts_can_be_listed(config, join):
    recent = join(config).journal.recent
    assert list(recent.texts()) == []
    documents = {id: Document(id, f"text {id}") for id in ("a", "工单")}
    recent.update(documents)
    assert set(recent.texts()) == set(documents.values())
