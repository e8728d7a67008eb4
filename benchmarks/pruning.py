"""What each way of `knnstream state prune` keeps of a model's accuracy."""

import random

from benchmarks.support import corpora
from knnstream.events import Document, Forget
from knnstream.model.model import Model
from knnstream.pruning import STRATEGIES, surplus

KEEP = {"thucnews-titles": 300, "sogou-reduced": 300, "clinc150": 30, "banking77": 40}


def strategies(data: corpora.Data) -> None:
    """Points of the best candidate's accuracy on the test split that pruning loses."""
    corpora.header("corpus", "--keep", *STRATEGIES)
    for corpus, keep in KEEP.items():
        train, test = data.split(corpus)
        train = random.Random(0).sample(train, len(train))
        documents = [Document(row.id, row.text) for row in test]
        whole = Model()
        whole.apply(train)
        accuracies = []
        for unwanted in ([], *(surplus(train, whole.settings, keep, by) for by in STRATEGIES)):
            model = Model.from_saved(whole.saved())
            model.apply(Forget(example.id) for example in unwanted)
            accuracies.append(corpora.percent(corpora.best_is_right(model.tag(documents), test)))
        corpora.row(corpus, keep, *(f"{accuracies[0] - each:.1f}" for each in accuracies[1:]))


if __name__ == "__main__":
    corpora.main(__doc__, [strategies])
