"""Remove examples from a state that others may be writing to."""

from collections.abc import Callable, Sequence

from knnstream.events import Forget, Learn
from knnstream.state.replica import ENTRY_EVENTS, Replica


def remove(
    replica: Replica, examples: Sequence[Learn], advance: Callable[[int], None] = lambda _: None
) -> int:
    """Forget the examples through the journal, and return how many went.

    One that has been corrected since it was chosen stays. `advance` is told of the progress.
    """
    removed = 0
    for start in range(0, len(examples), ENTRY_EVENTS):
        batch = examples[start : start + ENTRY_EVENTS]
        replica.catch_up()
        stored = replica.model.examples
        events = [
            Forget(example.id, keeps_displaced=True)
            for example in batch
            if stored.get(example.id) == example
        ]
        replica.append(events)
        removed += len(events)
        advance(len(batch))
    return removed
