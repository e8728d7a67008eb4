"""List, show, rename, merge, split and delete categories."""

from litestar import Response, get, post
from litestar.params import FromQuery, JSONBody
from msgspec import Struct

from knnstream.events import Document
from knnstream.model.model import Model
from knnstream.results import Category
from knnstream.review.survey import Quality
from knnstream_daemon.web.api.shapes import (
    PROBLEMS,
    PROBLEMS_OR_JOB,
    Body,
    Injected,
    KeyHeader,
    Limit,
    Offset,
    Wait,
    found,
    once,
    survey_or_job,
)
from knnstream_daemon.web.services.jobs import Job
from knnstream_daemon.web.sessions import AnyRequest, origin_of


class CategoryDetail(Struct):
    category: Category
    members: list[Document]


class Moving(Body):
    """Of a discovered category, `only` these members or ids are taught, less `leave_out`."""

    source: str
    target: str
    leave_out: tuple[str, ...] = ()
    only: tuple[str | Document, ...] | None = None


class Splitting(Body):
    label: str
    into: tuple[str, ...]


class Deleting(Body):
    label: str


@get("/categories", responses=PROBLEMS)
async def list_categories(services: Injected) -> list[Category]:
    """Every taught and discovered category, in tree order."""
    return await services.model.read(Model.categories)


@get("/categories/show", responses=PROBLEMS)
async def show_category(
    services: Injected, label: FromQuery[str], offset: Offset = 0, limit: Limit = 100
) -> CategoryDetail:
    """One category, with its keywords and members. By default, all that an adoption teaches."""

    def look(model: Model) -> CategoryDetail:
        stored = model.taxonomy.stored_spelling(label, model.settings.separator)
        return CategoryDetail(model.category(stored), model.members(stored)[offset:][:limit])

    return await found(services.model.read(look))


@get("/categories/quality", responses=PROBLEMS_OR_JOB)
async def list_quality(services: Injected, wait: Wait = 5) -> Response[dict[str, Quality]]:
    """How well each category is told from the others, by label."""
    if isinstance(survey := await survey_or_job(services, wait), Job):
        return Response(survey, status_code=202)  # type: ignore[arg-type]
    return Response(survey.quality)


@post("/categories/rename", status_code=204, responses=PROBLEMS)
async def rename_category(
    services: Injected, request: AnyRequest, data: JSONBody[Moving], key: KeyHeader = None
) -> None:
    """Rename a category with its subtree, or name a discovered one, which teaches its members."""
    rename = services.teaching(origin_of(request)).rename
    await once(
        services, request, key, lambda: rename(data.source, data.target, data.leave_out, data.only)
    )


@post("/categories/merge", status_code=204, responses=PROBLEMS)
async def merge_category(
    services: Injected, request: AnyRequest, data: JSONBody[Moving], key: KeyHeader = None
) -> None:
    """Merge a category into one that exists."""
    merge = services.teaching(origin_of(request)).merge
    await once(
        services, request, key, lambda: merge(data.source, data.target, data.leave_out, data.only)
    )


@post("/categories/split", status_code=204, responses=PROBLEMS)
async def split_category(
    services: Injected, request: AnyRequest, data: JSONBody[Splitting], key: KeyHeader = None
) -> None:
    """Replace a category by several. Its examples follow the labels that people give to those."""
    split = services.teaching(origin_of(request)).split
    await once(services, request, key, lambda: split(data.label, data.into))


@post("/categories/delete", status_code=204, responses=PROBLEMS)
async def delete_category(
    services: Injected, request: AnyRequest, data: JSONBody[Deleting], key: KeyHeader = None
) -> None:
    """Delete a category with its subtree and their examples, or reject a discovered one."""
    await once(
        services, request, key, lambda: services.teaching(origin_of(request)).delete(data.label)
    )
