"""`max_examples` takes from the largest category, at a cost that ignores how many there are."""

import random

from knnstream.events import Learn
from knnstream.model.taxonomy import Taxonomy


def test_the_largest_category_is_known_through_any_changes():
    rng, taxonomy = random.Random(0), Taxonomy()
    for number in range(2000):
        labels = tuple(rng.sample("abcdefgh", rng.randint(1, 2)))
        taxonomy.add(Learn(str(number), str(number), labels))
        if number % 100 == 99:
            taxonomy.rename(labels[0], f"renamed {number}")
        largest = max(taxonomy.members, key=lambda label: (len(taxonomy.members[label]), label))
        assert taxonomy.oldest_of_largest() == next(iter(taxonomy.members[largest]))
        if rng.random() < 0.8:
            taxonomy.remove(rng.choice([taxonomy.oldest_of_largest(), str(number)]))


def test_an_eviction_looks_at_a_few_categories():
    class Watched(dict):
        looks = 0

        def __getitem__(self, label):
            self.looks += 1
            return super().__getitem__(label)

    taxonomy = Taxonomy(Learn(str(n), str(n), (f"c{n % 5000}",)) for n in range(10_000))
    taxonomy.oldest_of_largest()
    taxonomy.members = Watched(taxonomy.members)
    taxonomy.add(Learn("new", "new", ("c7",)))
    taxonomy.remove(taxonomy.oldest_of_largest())
    assert list(taxonomy.members["c7"]) == ["5007", "new"]
    assert taxonomy.members.looks < 20
