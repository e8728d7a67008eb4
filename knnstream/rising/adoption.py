"""Turn a rising topic into a category, by teaching its messages."""

import secrets
from collections.abc import Collection
from typing import TYPE_CHECKING

from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import NOBODY, Learn, Origin
from knnstream.labels import clean_label
from knnstream.results import RisingTopic

if TYPE_CHECKING:
    from knnstream.model.model import Model


def adoption(
    model: "Model",
    topic: RisingTopic,
    target: str,
    leave_out: Collection[str] = (),
    merging: bool = False,
    origin: Origin = NOBODY,
) -> list[Learn]:
    """The events that teach a topic's messages as `target`, which must exist if `merging`.

    A message that is an example already moves there. They are one change in the history.
    """
    label = model.resolve(clean_label(target, model.settings.separator))
    if merging and not model.taxonomy.labels_within(label, model.settings.separator):
        raise InputError(
            f"there is no category {label!r} to merge into", "no_category", label=label
        )
    ids = {message.id for message in topic.messages}
    if strangers := [id for id in leave_out if id not in ids]:
        raise InputError(f"{strangers[0]!r} is not a message of {topic.id}")
    events, origin = [], replace(origin, token=origin.token or secrets.token_hex(8))
    for message in topic.messages:
        if message.id in leave_out or model.was_forgotten(message.id):
            continue
        # A topic keeps only the opening of a long text.
        example = model.examples.get(message.id)
        whole = example if example and example.text.startswith(message.text) else message
        events.append(Learn(whole.id, whole.text, (label,), whole.title, origin=origin))
        model.check(events[-1])
    if not events:
        raise InputError(f"no message of {topic.id} is left to teach", "none_chosen")
    return events
