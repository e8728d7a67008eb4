"""Carries out a request with an Idempotency-Key once, however often it is sent."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from knnstream.pipeline import Request
from knnstream_daemon.web.services.shared_model import SharedModel


class Retries:
    """The model's log of changes knows a retry, on every server and after a restart."""

    def __init__(self, model: SharedModel) -> None:
        self._model = model
        self._under_way = WeakValueDictionary[Hashable, asyncio.Lock]()

    def turn_of(self, request: Hashable) -> asyncio.Lock:
        """A retry must wait for the first attempt, to see what that has done."""
        return self._under_way.setdefault(request, asyncio.Lock())

    @asynccontextmanager
    async def once(self, request: Request | None) -> AsyncIterator[bool]:
        """Yields whether the request is new. It counts as carried out unless the block raises."""
        if request is None:
            yield True
            return
        async with self.turn_of(request.token):
            is_retry = await self._model.write(lambda pipeline: pipeline.is_retry(request))
            yield not is_retry
            if not is_retry:
                await self._model.write(lambda pipeline: pipeline.finish(request))
