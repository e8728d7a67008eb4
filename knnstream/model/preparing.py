"""Gets a process ready to tag with a sentence encoder, so that no message has to wait for it."""

import functools

from knnstream.events import Configure, Document, EncoderRecord, Forget, Learn
from knnstream.model.model import Model
from knnstream.model.records import record_settings


def prepare_encoder(model: Model) -> None:
    """Load the model's encoder, if it has one. Raises EncoderError unless it is the right one."""
    if model.encoding:
        model.encoding.load()
        warm_up_meaning()


@functools.cache
def warm_up_meaning() -> None:
    """Compile or load the kernels that work on sentence vectors. This needs no encoder."""
    model, encoder = Model(), EncoderRecord("warm", dimensions=2)
    vector = encoder.identity.encode() + bytes([127, 1])
    model.apply([Configure(record_settings(model.settings), encoder)])
    model.apply([Learn(id, f"预热 {id}", (id,), vector=vector) for id in "abc"])
    model.apply([Forget("c")])
    asked = [Document("d", "unheard of")]
    model.engine.tag(asked, model.settings, 0, False, lambda texts: [vector] * len(texts), {})
