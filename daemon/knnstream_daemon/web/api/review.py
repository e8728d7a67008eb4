"""The review queue: take the messages that are most worth labelling, and label them."""

from typing import Annotated

from litestar import post
from litestar.di import NamedDependency
from litestar.params import FromQuery, JSONBody
from msgspec import Meta, field

from knnstream.errors import KnnstreamError
from knnstream.events import Document, Origin
from knnstream.messages.files import FileOptions
from knnstream.review.ranking import ReviewItem
from knnstream_daemon.operations.review_queue import MAX_TAKEN, Reviewer
from knnstream_daemon.stores.store import new_token
from knnstream_daemon.web.api.files import TAKES_A_FILE, save_upload
from knnstream_daemon.web.api.shapes import (
    PROBLEMS,
    Body,
    Changing,
    Id,
    Injected,
    Labels,
    Wait,
)
from knnstream_daemon.web.services.groups import MAX_GROUPS, WaitingGroup
from knnstream_daemon.web.services.jobs import Job
from knnstream_daemon.web.sessions import AnyRequest, person_of


class ByPerson(Body):
    """`who` is any name that tells one person from another."""

    who: Annotated[str, Meta(min_length=1, max_length=200)]

    def reviewer(self, request: AnyRequest) -> Reviewer:
        """With a token of their own, `who` only tells one of that person's windows from another."""
        name = person_of(request).name or self.who
        return Reviewer(name, "" if name == self.who else self.who, name)


class Taking(ByPerson):
    count: Annotated[int, Meta(ge=1, le=MAX_TAKEN)] = 1
    only_random: bool = False


class Undoing(ByPerson):
    """`token` is that of the message as it was taken. Without one, it is the latest."""

    token: str = ""


class Skipping(ByPerson):
    """With the `token` of the message as it was taken, a retry changes nothing."""

    id: Id
    token: str = ""


class Labelling(Skipping):
    """`answers` has the labels for further questions. Any question may be left out."""

    labels: Labels = field(default_factory=list)
    answers: dict[str, Labels] = field(default_factory=dict)


class Grouping(Body):
    """With a `count`, the messages are grouped anew."""

    count: Annotated[int, Meta(ge=1, le=MAX_GROUPS)] | None = None


class Naming(ByPerson):
    """`messages` are those of a group, as it gave them, that the person has agreed to."""

    messages: Annotated[list[Document], Meta(max_length=MAX_TAKEN)]
    labels: Labels


@post("/review/take", status_code=200, responses=PROBLEMS)
async def take_for_review(
    services: Injected, request: AnyRequest, data: JSONBody[Taking]
) -> list[ReviewItem]:
    """The messages that this person should label next. Nobody else is handed them meanwhile."""
    return await services.review.take(data.reviewer(request), data.count, data.only_random)


@post("/review/label", status_code=204, responses=PROBLEMS)
async def label_in_review(
    services: Injected, request: AnyRequest, data: JSONBody[Labelling], change: Changing
) -> None:
    """Teach a message that this person has taken."""
    label, reviewer = services.review.label, data.reviewer(request)
    await change.once(lambda _: label(reviewer, data.id, data.labels, data.token, data.answers))


@post("/review/skip", status_code=204, responses=PROBLEMS)
async def skip_in_review(services: Injected, request: AnyRequest, data: JSONBody[Skipping]) -> None:
    """Leave a message to the others."""
    await services.review.skip(data.reviewer(request), data.id, data.token)


@post("/review/unskip", status_code=204, responses=PROBLEMS)
async def unskip_in_review(
    services: Injected, request: AnyRequest, data: JSONBody[ByPerson]
) -> None:
    """Let the messages that this person has skipped come to them again."""
    await services.review.unskip(data.reviewer(request))


@post("/review/undo", status_code=204, responses=PROBLEMS)
async def undo_in_review(
    services: Injected, request: AnyRequest, data: JSONBody[Undoing], change: Changing
) -> None:
    """Take back a label or skip of this person's. Its message is the next that they take."""
    token = data.token or (await services.review.progress(data.reviewer(request))).last_action
    await change.once(lambda _: services.review.undo(data.reviewer(request), token))


@post("/review/groups", status_code=200, responses=PROBLEMS)
async def groups_in_review(services: Injected, data: JSONBody[Grouping]) -> list[WaitingGroup]:
    """The subjects among the messages that wait, the largest first."""
    if data.count:
        services.groups.start(data.count)
    groups = await services.groups.current(None)
    if isinstance(groups, Job):
        raise KnnstreamError(groups.error or "")
    return groups


@post("/review/groups/label", status_code=204, responses=PROBLEMS)
async def label_group_in_review(
    services: Injected, request: AnyRequest, data: JSONBody[Naming], change: Changing
) -> None:
    """Teach those of the messages that still wait, as one change in the history."""
    by = Origin(token=new_token(), by=data.reviewer(request).name)
    await change.once(lambda _: services.review.label_many(data.messages, data.labels, by))


@post("/review/file", **TAKES_A_FILE)
async def add_file_to_review(
    services: Injected,
    request: AnyRequest,
    options: NamedDependency[FileOptions],
    name: FromQuery[str] = "upload",
    wait: Wait = 0,
) -> Job:
    """Put the messages of a file in the queue."""
    job = services.review.add_file(await save_upload(services, request, name), options)
    return await services.jobs.wait(job, wait)


@post("/review/clear", status_code=204, responses=PROBLEMS)
async def clear_review(services: Injected) -> None:
    """Empty the queue."""
    await services.review.clear()
