"""Recognises a request that has been carried out already, so that a retry teaches once."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Container, Hashable, Iterable
from contextlib import asynccontextmanager
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

from knnstream.errors import InputError
from knnstream.events import Document, Forget, Learn, Teaching
from knnstream.model.model import Model
from knnstream.model.pauses import pause
from knnstream_daemon.web.services.shared_model import SharedModel

_RECEIPT = "\0receipt:"  # Keeps them apart from the ids of messages.
_RETRY_MS = 60_000


class RequestKey(NamedTuple):
    """Hashes of the name that a client gave a request, and of that name with the request."""

    name: str
    content: str

    @classmethod
    def of(cls, name: str, *parts: bytes) -> Self:
        digest = hashlib.blake2b(name.encode(), digest_size=16)
        hashed_name = digest.hexdigest()
        for part in parts:
            digest.update(len(part).to_bytes(8) + part)
        return cls(hashed_name, digest.hexdigest())


class Receipts:
    """The keys of the requests that were carried out.

    They are kept in the store among its recent texts, so every server knows them, also after a
    restart, and they expire with those.
    """

    def __init__(self, model: SharedModel) -> None:
        self._model = model
        self._under_way = WeakValueDictionary[Hashable, asyncio.Lock]()

    def turn_of(self, request: Hashable) -> asyncio.Lock:
        """A retry must wait for the first attempt, to see what that has done."""
        return self._under_way.setdefault(request, asyncio.Lock())

    @asynccontextmanager
    async def once(self, key: RequestKey | None) -> AsyncIterator[bool]:
        """Yields whether the request is new. It counts as carried out unless the block raises."""
        if key is None:
            yield True
            return
        id, recent = _RECEIPT + key.name, self._model.store.recent
        async with self.turn_of(key.name):
            receipt = await self._model.write(lambda _: recent.recall([id]).get(id))
            if receipt and receipt.text != key.content:
                raise InputError("this Idempotency-Key was used for another request")
            yield receipt is None
            if receipt is None:
                await self._model.write(lambda _: recent.update({id: Document(id, key.content)}))


def is_in_effect(model: Model, events: Iterable[Teaching], recent_ids: Container[str]) -> bool:
    """Whether the model is already as these events would leave it."""
    last: dict[str, Teaching] = {}
    for event in events:
        # Of two texts with one id, the earlier is kept as well.
        earlier = last.pop(event.id, None)
        if isinstance(event, Learn) and not _is_kept(model, earlier):
            return False
        if isinstance(earlier, Forget) and not _was_just_done(model, earlier):
            return False
        last[event.id] = event

    stored: dict[tuple[str, str], Learn] = {}  # the last example that is taught of each text
    for event in last.values():
        if isinstance(event, Forget):
            if not _was_just_done(model, event) or model.holds(event.id) or event.id in recent_ids:
                return False
        elif example := _stored_as(model, event):
            stored[example.title, example.text] = example
        else:
            return False
    for example in stored.values():
        if _is_overruled(model, example, last):
            return False
        with pause():  # There may be thousands.
            pass
    return True


def _was_just_done(model: Model, forget: Forget) -> bool:
    """A forget that comes much later also keeps out the copies that were sent in between."""
    is_recent = forget.sent_at - model.forget_times.get(forget.id, 0) < _RETRY_MS
    return is_recent and not model.taxonomy.displaced(forget.id)


def _is_kept(model: Model, event: Teaching | None) -> bool:
    if not (isinstance(event, Learn) and model.is_taken(event)):
        return True
    displaced = (model.examples[id] for id in model.taxonomy.displaced(event.id))
    return any(each.text == event.text for each in displaced)


def _stored_as(model: Model, event: Teaching) -> Learn | None:
    example = model.examples.get(event.id)
    if example is None or isinstance(event, Forget) or model.is_clustered(event.id):
        return None
    if isinstance(event, Learn) and (event.title, event.text) != (example.title, example.text):
        return None
    return example if set(map(model.resolve, event.labels)) == set(example.labels) else None


def _is_overruled(model: Model, example: Learn, own_ids: Container[str]) -> bool:
    """Whether someone has since given the same text, or a close variant, another label."""
    latest = model.examples[next(reversed(model.taxonomy.copies(example.id)))]
    if set(latest.labels) != set(example.labels):
        return True
    (result,) = model.tag([Document(example.id, example.text, example.title)], explain=True)
    if not result.candidates or result.candidates[0].label in example.labels:
        return False
    best = result.candidates[0].label
    rival = next((each for each in result.neighbors or () if each.label == best), None)
    return rival is not None and rival.id not in own_ids
