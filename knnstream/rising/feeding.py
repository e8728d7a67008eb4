"""Give a watch what it needs from a model and from a pipeline's batches."""

from collections.abc import Iterable, Sequence

from knnstream.events import Document, Learn
from knnstream.limits import MAX_NOVEL_CHARS
from knnstream.messages.message import Message, erases_text
from knnstream.model.model import Model
from knnstream.pipeline import Outcome
from knnstream.rising import MIN_MESSAGES
from knnstream.rising.topics import Topics
from knnstream.rising.watch import StartedTopic, TaggedMessage, Watch
from knnstream.text import Analyzer

_SURE = 0.9  # Below this confidence, the model is in doubt.
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 300, 10_000
_OPENING_CHARS = 250  # Enough to hold all the words of a message that are counted.


def new_watch(model: Model, min_messages: int = MIN_MESSAGES) -> Watch:
    """A watch that is stored nowhere."""
    watch = Watch(Analyzer(model.settings), Topics(), model.was_forgotten, min_messages)
    start_from_examples(watch, model)
    return watch


def start_from_examples(watch: Watch, model: Model) -> None:
    """What was taught stands in for the usual traffic, so that the first messages count too."""
    examples = list(model.examples.values())
    if len(examples) >= _FEWEST_EXAMPLES:
        spread = examples[:: -(-len(examples) // _MOST_EXAMPLES)]
        watch.start_from_texts([opening(each, watch.analyzer) for each in spread])


def shortened(text: Document | Learn) -> Document:
    if type(text) is Document and len(text.text) + len(text.title) <= MAX_NOVEL_CHARS:
        return text
    return Document(text.id, text.text[:MAX_NOVEL_CHARS], text.title[:MAX_NOVEL_CHARS])


def opening(document: Document | Learn, analyzer: Analyzer) -> str:
    title = document.title and analyzer.segment(document.title[:_OPENING_CHARS])
    return f"{title} {analyzer.segment(document.text[:_OPENING_CHARS])}"


def observe(
    watch: Watch,
    messages: Sequence[Message],
    outcome: Outcome,
    now: float,
    only: Iterable[int] | None = None,
    sent_at: float | None = None,
) -> list[StartedTopic]:
    """Watch a batch's tagged messages, or `only` those at these positions.

    Each new topic comes with the position in the batch of the message that started its topic.
    """
    positions, batch = [], []
    for position in outcome.segmented if only is None else only:
        message, result = messages[position], outcome.results[position]
        if result is None or message.document is None or position not in outcome.segmented:
            continue
        best, in_doubt = "", False
        if result.candidates:
            best, in_doubt = result.candidates[0].label, result.candidates[0].confidence < _SURE
        label = message.teaching.labels[0] if type(message.teaching) is Learn else result.label
        words = outcome.segmented[position][: 2 * _OPENING_CHARS]
        batch.append(TaggedMessage(shortened(message.document), words, best, in_doubt, label))
        positions.append(position)
    found = watch.add(batch, now, now if sent_at is None else sent_at)
    if any(erases_text(messages[position].teaching) for position in outcome.taught):
        watch.erase()
    return [StartedTopic(positions[each.position], each.topic) for each in found]
