"""The Idempotency-Key header, with which a client makes a retry safe."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from litestar.params import HeaderParameter

from knnstream.pipeline import Request
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.sessions import AnyRequest

KeyHeader = Annotated[
    str | None,
    HeaderParameter(
        name="Idempotency-Key",
        max_length=255,
        description="A name for this request, such as a UUID. A retry with it changes nothing.",
    ),
]


async def key_of(request: AnyRequest, name: str | None) -> Request | None:
    if not name:
        return None
    return Request.named(name, request.scope["path"].encode(), await request.body())


async def once(
    services: Services,
    request: AnyRequest,
    name: str | None,
    change: Callable[[], Awaitable[object]],
) -> None:
    """Make the change, unless a request with this key has made it."""
    async with services.retries.once(await key_of(request, name)) as is_new:
        if is_new:
            await change()
