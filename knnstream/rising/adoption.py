"""Turn a rising topic into a category, by teaching its messages."""

import secrets
from collections.abc import Collection

from msgspec.structs import replace

from knnstream.errors import InputError
from knnstream.events import NOBODY, Chosen, Document, Learn, Origin
from knnstream.labels import clean_label
from knnstream.model.curation import chosen
from knnstream.model.model import Model
from knnstream.results import RisingTopic


def adoption(
    model: Model,
    topic: RisingTopic,
    target: str,
    leave_out: Collection[str] = (),
    only: Chosen = None,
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
    members = [Document(each.id, each.text, each.title) for each in topic.messages]
    events, origin = [], replace(origin, token=origin.token or secrets.token_hex(8))
    for message in chosen(topic.id, members, leave_out, only):
        if model.was_forgotten(message.id):
            continue
        # A topic keeps only the opening of a long text.
        example = model.examples.get(message.id)
        whole = example if example and example.text.startswith(message.text) else message
        events.append(Learn(whole.id, whole.text, (label,), whole.title, origin=origin))
        model.check(events[-1])
    if not events:
        raise InputError(f"no message of {topic.id} is left to teach", "none_chosen")
    return events
