"""Classifiers that build on a sentence encoder, and how each is measured.

SetFit and adaptive-classifier need PyTorch, in versions of their own. So this file also runs alone
in their environments: it takes a peer's name and the encoder's, and a task on standard input.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout

# SetFit trains on this many like and unlike pairs for each example. Its paper has 20.
SETFIT_ITERATIONS = 10
TIMED_MESSAGES = 200


class Peer:
    def fit(self, texts, labels):
        raise NotImplementedError

    def tag(self, texts):
        raise NotImplementedError

    def learn_one(self, text, label):
        raise NotImplementedError


class Knnstream(Peer):
    def __init__(self, encoder):
        from knnstream import Classifier
        from knnstream.model.model import warm_up
        from knnstream.model.preparing import warm_up_meaning

        warm_up()
        warm_up_meaning()
        self.classifier = Classifier(encoder=encoder)

    def fit(self, texts, labels):
        self.classifier.learn_many(texts, labels)

    def tag(self, texts):
        results = self.classifier.tag_many(texts)
        return [each.candidates[0].label if each.candidates else None for each in results]

    def learn_one(self, text, label):
        self.classifier.learn_one(text, label)


class Logistic(Peer):
    """Logistic regression on knnstream's vectors, fitted again for each new label."""

    def __init__(self, encoder):
        from sklearn.linear_model import LogisticRegression

        from knnstream.meaning import load_encoder

        self.encoder = load_encoder(encoder)
        self.head = LogisticRegression(C=10, max_iter=1000)

    def encode(self, texts):
        import numpy as np

        vectors = np.array([np.frombuffer(v, np.int8) for v in self.encoder.encode(texts)], float)
        return list(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    def fit(self, texts, labels):
        self.vectors, self.labels = self.encode(texts), list(labels)
        self.head.fit(self.vectors, self.labels)

    def tag(self, texts):
        return list(self.head.predict(self.encode(texts)))

    def learn_one(self, text, label):
        self.vectors += self.encode([text])
        self.labels.append(label)
        self.head.fit(self.vectors, self.labels)


class SetFit(Logistic):
    """A new label only refits the head. To reach the encoder too, it takes a whole `fit`."""

    def __init__(self, encoder):
        from setfit import SetFitModel

        self.model = SetFitModel.from_pretrained(encoder, device="cpu")
        self.head = self.model.model_head

    def encode(self, texts):
        return list(self.model.encode(texts, show_progress_bar=False))

    def fit(self, texts, labels):
        from datasets import Dataset
        from setfit import Trainer, TrainingArguments

        with tempfile.TemporaryDirectory() as scratch:
            options = TrainingArguments(
                scratch, num_iterations=SETFIT_ITERATIONS, save_strategy="no", report_to="none"
            )
            examples = Dataset.from_dict({"text": texts, "label": labels})
            Trainer(self.model, options, train_dataset=examples).train()
        self.vectors, self.labels = self.encode(texts), list(labels)


class Adaptive(Peer):
    def __init__(self, encoder):
        from adaptive_classifier import AdaptiveClassifier

        self.model = AdaptiveClassifier(encoder, device="cpu")

    def fit(self, texts, labels):
        self.model.add_examples(texts, labels)

    def tag(self, texts):
        return [ranked[0][0] for ranked in self.model.predict_batch(texts)]

    def learn_one(self, text, label):
        self.model.add_examples([text], [label])


def measure(peer, train, test, later):
    """Each argument is a list of (text, label). Times are seconds of CPU."""
    fit = _cpu_seconds(peer.fit, *map(list, zip(*train, strict=True)))
    # Timed before the rest is tagged, since a classifier may remember vectors.
    message = statistics.mean(_cpu_seconds(peer.tag, [text]) for text, _ in test[:TIMED_MESSAGES])
    answers = peer.tag([text for text, _ in test])
    right = [answer == label for answer, (_, label) in zip(answers, test, strict=True)]
    label = statistics.median(_cpu_seconds(peer.learn_one, *example) for example in later)
    return {"accuracy": 100 * sum(right) / len(right), "fit": fit, "label": label, "tag": message}


def _cpu_seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


if __name__ == "__main__":
    os.environ.update(OMP_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    # One core, or the idle spinning of their thread pools would count against them.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    name, encoder = sys.argv[1:]
    with redirect_stdout(sys.stderr):
        figures = measure(globals()[name](encoder), **json.load(sys.stdin))
    print(json.dumps(figures))
