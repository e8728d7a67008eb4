"""The same events must give the same model, in this release and in the next."""

import hashlib
import random

import msgspec
import numpy as np

from knnstream.engine.fingerprint import ALGORITHM
from knnstream.engine.traffic import graph
from knnstream.engine.tuning import DIMENSIONS
from knnstream.events import Document, Forget, Learn, Relabel
from knnstream.messages.message import Message
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.state.replica import Replica
from tests.texts import topic_texts

# For each ALGORITHM, a hash of the results and one of the engine's saved parts.
RECORDED = {10: ("9df2d578646f0736", "1440a0c5ab1cb755")}

LABELS = [f"group{number % 2}/topic{number}" for number in range(6)]


def messages(rng, start, count, topics):
    for number in range(start, start + count):
        id, earlier, label = str(number), str(rng.randrange(number + 1)), rng.choice(LABELS)
        text = topic_texts(label, 1, seed=rng.randrange(400))[0]
        yield rng.choices(
            [
                Message(Document(id, text), Learn(id, text, (label,))),
                Message(Document(id, text)),
                Message(Document(id, topic_texts(rng.choice(topics), 1, seed=number)[0])),
                Message(None, Relabel(earlier, (label,))),
                Message(None, Forget(earlier)),
            ],
            weights=[10, 4, 2, 1, 1],
        )[0]


def smoothed_noise(links):
    return links @ (links @ np.random.default_rng(0).integers(-9, 10, (links.shape[0], DIMENSIONS)))


def run_seeded_stream():
    rng, replica = random.Random(0), Replica.scratch(Model())
    pipeline, model = Pipeline(replica), replica.model
    results = pipeline.process(list(messages(rng, 0, 900, ["storm", "recall"]))).results
    adopted, rejected = [each.label for each in model.categories() if each.kind == "discovered"][:2]
    model.apply([model.rename(adopted, "news", "1"), model.delete(rejected, "2")])
    model.apply([model.merge(LABELS[0], LABELS[2], "3"), model.rename("group1", "other", "4")])
    model.apply([model.delete(LABELS[4], "5")])
    results += pipeline.process(list(messages(rng, 900, 600, ["storm", "outage"]))).results
    parts = msgspec.json.encode(results), b"".join(model.saved().engine.values())
    return tuple(hashlib.sha256(part).hexdigest()[:16] for part in parts)


def test_the_same_events_give_the_recorded_results_and_model(monkeypatch):
    # BLAS rounds differently on each kind of processor, which is why positions are journalled.
    monkeypatch.setattr(graph, "_eigenvectors", smoothed_noise)
    monkeypatch.setattr(graph, "_whitening", lambda *_: np.eye(DIMENSIONS))
    found = run_seeded_stream()
    assert found == RECORDED.get(ALGORITHM), (
        f"the same events gave another model. If that is meant, raise ALGORITHM and record {found}"
    )
