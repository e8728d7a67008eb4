"""Makes a state of the bundled sample, with something to do on each page of the console."""

from knnstream.events import Document, Learn
from knnstream.messages.parser import Parser
from knnstream.pipeline import Pipeline
from knnstream.sample import SAMPLE_STREAM
from knnstream_daemon.config.schema import Config
from knnstream_daemon.operations.opening import open_or_create
from knnstream_daemon.stores import open_store

_LEFT_ONE_IN = 3


def teach_part_of_sample(config: Config) -> list[Document]:
    """Stream the sample, but for a third of its labelled messages. Return what awaits a label."""
    messages = [Parser().parse(line) for line in SAMPLE_STREAM.read_bytes().splitlines()]
    corrected = {m.teaching.id for m in messages if m.teaching and not m.document}
    left = [m.teaching.id for m in messages if isinstance(m.teaching, Learn)][::_LEFT_ONE_IN]
    streamed = [m for m in messages if not (m.teaching and m.teaching.id in {*left} - corrected)]
    with open_store(config.state) as store:
        replica = open_or_create(store, config, write=True)
        Pipeline(replica).process(streamed)
    model = replica.model
    return [m.document for m in messages if m.document and m.document.id not in model.examples]
