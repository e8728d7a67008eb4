"""One replica makes the term vectors on a thread, and all switch to them, on both stores."""

import threading
import time

from knnstream.events import Document, Forget, Learn
from knnstream.model import model
from knnstream.pipeline import Pipeline
from knnstream_daemon.operations.renewing import Renewer
from tests.texts import headlines


def upload(replica, count):
    texts = headlines(count, 0)[0]
    Pipeline(replica).upload([Document(f"m{n}", text) for n, text in enumerate(texts)])


def poll_until(is_done, *renewers):
    deadline = time.monotonic() + 60
    while not is_done():
        assert time.monotonic() < deadline
        for renewer in renewers:
            renewer.poll()
        time.sleep(0.01)


def test_a_stop_waits_for_the_lease_to_be_free(join, config, monkeypatch):
    has_begun, learn_vectors = threading.Event(), model.learn_vectors

    def slowly(*arguments):
        has_begun.set()
        time.sleep(0.3)
        return learn_vectors(*arguments)

    monkeypatch.setattr(model, "learn_vectors", slowly)
    replica = join(config)
    upload(replica, 400)
    renewer = Renewer(replica.journal, replica)
    poll_until(has_begun.is_set, renewer)
    renewer.close()
    assert replica.journal.save(replica.model, replica.checkpoint())


def test_one_replica_works_while_all_go_on_and_a_forget_meanwhile_holds(join, config, monkeypatch):
    runs, may_end, learn_vectors = [], threading.Event(), model.learn_vectors

    def slowly(*arguments):
        runs.append(arguments)
        may_end.wait(60)
        return learn_vectors(*arguments)

    monkeypatch.setattr(model, "learn_vectors", slowly)
    first, second = join(config), join(config)
    upload(first, 1500)
    second.catch_up()
    renewers = [Renewer(each.journal, each) for each in (first, second)]
    poll_until(lambda: runs, *renewers)

    pairs = enumerate(zip(*headlines(8, 1), strict=True))
    second.append([Forget("m7"), *(Learn(str(n), text, (label,)) for n, (text, label) in pairs)])
    for _ in range(20):
        for renewer in renewers:
            renewer.poll()
        time.sleep(0.01)
    assert len(runs) == 1
    may_end.set()

    def have_switched():
        first.catch_up()
        second.catch_up()
        return first.model.traffic.generation and second.model.traffic.generation

    poll_until(have_switched, *renewers)
    for renewer in renewers:
        renewer.close()
    assert (first.model.holds("m7"), first.model.holds("m8")) == (False, True)
    assert first.model.digest() == second.model.digest() == join(config).model.digest()
    texts, labels = headlines(200, 2)
    results = second.model.tag([Document("", text) for text in texts])
    assert sum(each.label == label for each, label in zip(results, labels, strict=True)) > 150
