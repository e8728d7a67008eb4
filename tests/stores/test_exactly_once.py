"""Each way in which a batch can go wrong, on both stores."""

import random

import pytest

from knnstream.errors import TryLater
from knnstream.model.model import Model
from knnstream.pipeline import Gap
from knnstream.state.journal import Mark
from knnstream.state.replica import Replica
from knnstream_daemon.operations.snapshotter import Snapshotter
from tests.pipeline.streams import TAUGHT, feed, labelled, mixed, novel
from tests.stores.faults import before_write, lose_reply, remember, snapshot
from tests.texts import without_origins


def undisturbed(rows):
    replica = Replica.scratch(Model())
    feed(replica, rows)
    return replica.model


def test_replicas_converge_and_only_the_writer_announces_a_birth(join, config):
    first, second = join(config), join(config)
    feed(first, labelled(40), partition="topic:0")
    assert not feed(second, novel(20)[:5], partition="topic:1").births
    [born] = feed(first, novel(20)[5:], 40, "topic:0").births
    behind = first.position.sequence - second.position.sequence
    second.catch_up()
    assert second.lag == behind > 0
    assert second.take_births() == []
    assert second.model.category(born.label).kind == "discovered"
    assert first.model.digest() == second.model.digest() == join(config).model.digest()


def test_a_zombies_batch_cut_differently_teaches_nothing_twice(join, config):
    owner, zombie, rows = join(config), join(config), mixed(150, seed=1)
    feed(zombie, rows[:30])
    feed(owner, rows[30:90], 30)
    outcome = feed(zombie, rows[30:120], 30)
    assert min(outcome.taught) >= 60
    feed(owner, rows[90:], 90)
    assert owner.model.digest() == undisturbed(rows).digest()


def test_a_rewind_tags_again_without_learning_again(join, config):
    replica = join(config)
    feed(replica, [*TAUGHT, {"id": "a", "label": "其他"}])
    digest = replica.model.digest()
    outcome = feed(replica, TAUGHT)
    assert outcome.results[0].label == "其他"
    assert (replica.model.digest(), replica.marks) == (digest, {"topic:0": Mark(4, 4)})


def test_a_topic_created_again_is_not_taken_for_a_redelivery(join, config):
    replica = join(config)
    feed(replica, labelled(5), partition="old-topic-id:0")
    assert feed(replica, TAUGHT, partition="new-topic-id:0").taught == [0, 1, 2]


@pytest.mark.parametrize("write", [1, 2], ids=["labels", "novel texts"])
def test_after_a_lost_reply_the_batch_counts_once_and_its_birth_is_announced(join, config, write):
    replica, rows = join(config), labelled(40) + novel(20)
    lose_reply(replica, write)
    with pytest.raises(TryLater):
        feed(replica, rows)
    assert len(feed(replica, rows).births) == 1
    assert replica.model.digest() == undisturbed(rows).digest()


def test_lost_writes_force_a_reload_even_when_the_journal_has_grown_back(join, config):
    first = join(config)
    feed(first, TAUGHT)
    lose_writes = remember(config)
    feed(first, labelled(5), 3)
    lose_writes()
    second = join(config)
    feed(second, labelled(5, prefix="other"), partition="topic:1")
    assert second.position.sequence == first.position.sequence

    assert first.resume({"topic:0": 8}) == {"topic:0": 3}
    assert (first.reloads, first.model.digest()) == (1, second.model.digest())


@pytest.mark.parametrize("first_mark_is_lost", [False, True])
def test_a_batch_beyond_lost_writes_is_refused(join, config, first_mark_is_lost):
    replica, rows = join(config), labelled(15)
    if not first_mark_is_lost:
        assert replica.resume({"topic:0": 0}) == {}
    lose_writes = remember(config)
    feed(replica, rows[:10])
    lose_writes()
    with pytest.raises(Gap):
        feed(replica, rows[10:], 10)
    assert replica.resume({"topic:0": 10}) == {"topic:0": 0}
    feed(replica, rows)
    assert replica.model.digest() == undisturbed(rows).digest()


def test_labels_lost_in_the_middle_of_a_batch_are_not_marked_as_taught(join, config):
    replica, rows = join(config), labelled(20) + novel(5)
    replica.resume({"topic:0": 0})
    before_write(replica, 2, remember(config))
    with pytest.raises(Gap):
        feed(replica, rows)
    feed(replica, rows)
    assert replica.model.digest() == undisturbed(rows).digest()


@pytest.mark.parametrize(
    "allow",
    [
        lambda replica: replica.skip_to({"topic:0": 100}),
        lambda replica: replica.journal.drop_marks(),
    ],
    ids=["expired records", "an operator's skip"],
)
def test_a_deliberate_skip_is_not_a_gap(join, config, allow):
    replica = join(config)
    feed(replica, TAUGHT)
    assert replica.resume({"topic:0": 100}) == {"topic:0": 3}
    allow(replica)
    assert replica.resume({"topic:0": 100}) == {}
    assert feed(replica, labelled(1), 100).taught == [0]
    replica.skip_to({"topic:0": 50})
    assert replica.marks == {"topic:0": Mark(101, 101)}


def test_a_label_alone_finds_a_text_that_another_replica_just_saw(join, config):
    first, second = join(config), join(config)
    feed(first, TAUGHT)
    assert feed(second, [{"id": "a", "label": "其他"}], partition="feedback:0").taught == [0]


def test_a_forget_that_overtakes_its_text_keeps_it_out(join, config):
    first, second, rows = join(config), join(config), novel(2)
    feed(first, [*labelled(20), {"id": rows[0]["id"], "forget": True}], partition="feedback:0")
    feed(second, rows)
    assert [second.model.is_clustered(row["id"]) for row in rows] == [False, True]


def test_curation_is_applied_once_and_a_racing_label_follows_it(join, config):
    daemon, command = join(config), join(config)
    feed(daemon, TAUGHT)
    command.catch_up()
    rename = command.model.rename("售后/退款", "财务/退款", "token")
    before_write(daemon, 1, lambda: command.append([rename]))
    feed(daemon, [{"id": "d", "text": "钱还没退回来", "label": "售后/退款"}], 3)
    assert daemon.model.examples["d"].labels == ("财务/退款",)

    command.append([command.model.rename("财务/退款", "售后/退款", "another token")])
    command.append([rename])
    assert command.model.examples["d"].labels == ("售后/退款",)


@pytest.mark.parametrize("seed", range(3))
def test_seeded_faults_lose_nothing_and_teach_nothing_twice(join, config, seed):
    rng = random.Random(seed)
    # A label without text depends on what other partitions made novel, so it is left out.
    streams = {
        key: [row for row in mixed(120, seed, key) if "text" in row or "forget" in row]
        for key in ("topic:0", "topic:1", "topic:2")
    }
    replicas, committed, lose_writes = [join(config), join(config)], dict.fromkeys(streams, 0), None
    replicas[0].resume(committed)

    def consume(replica, key, start):
        start = replica.resume({key: start}).get(key, start)
        rows = streams[key][start : start + rng.randint(1, 15)]
        feed(replica, rows, start, key)
        return start + len(rows)

    for _ in range(80):
        which, key, fault = rng.randrange(2), rng.choice(list(streams)), rng.randrange(12)
        replica = replicas[which]
        try:
            if fault == 0:
                replicas[which] = join(config)
            elif fault == 1:
                lose_reply(replica, rng.randint(1, 4))
            elif fault == 2:
                consume(replica, key, rng.randint(0, committed[key]))
            elif fault == 3:
                lose_writes = lose_writes() if lose_writes else remember(config)
            elif fault == 4:
                Snapshotter(replica.journal, replica, config).save()
            else:
                committed[key] = consume(replica, key, committed[key])
        except TryLater:
            continue

    last = join(config)
    for key, rows in streams.items():
        start = last.resume({key: committed[key]}).get(key, committed[key])
        feed(last, rows[start:], start, key)
    expected = undisturbed([row for rows in streams.values() for row in rows])
    assert last.model.version == expected.version
    found, wanted = (without_origins(each.examples.values()) for each in (last.model, expected))
    assert set(found) == set(wanted)
    for replica in replicas:
        replica.catch_up()
        assert replica.model.digest() == last.model.digest()


def test_a_replica_behind_a_trimmed_journal_reloads_the_snapshot(join, config):
    ahead, behind = join(config), join(config)
    feed(ahead, TAUGHT)
    snapshot(ahead, config)
    feed(ahead, labelled(5), 3)
    behind.catch_up()
    assert (ahead.reloads, behind.reloads) == (0, 1)
    assert (behind.model.digest(), behind.marks) == (ahead.model.digest(), ahead.marks)
