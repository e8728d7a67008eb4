"""List, show, rename, merge, split and delete categories."""

from litestar import Response, get, post
from litestar.params import FromQuery, JSONBody
from msgspec import Struct

from knnstream.events import FIRST, Document
from knnstream.model.model import Model
from knnstream.results import Category
from knnstream.review.survey import Quality
from knnstream_daemon.web.api.shapes import (
    PROBLEMS,
    PROBLEMS_OR_JOB,
    Body,
    Changing,
    Injected,
    Limit,
    Offset,
    Question,
    Wait,
    found,
    survey_or_job,
)
from knnstream_daemon.web.services.jobs import Job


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
async def list_categories(services: Injected, question: Question = FIRST) -> list[Category]:
    """Every taught and discovered category, in tree order."""
    return await services.model.of(question).read(Model.categories)


@get("/categories/show", responses=PROBLEMS)
async def show_category(
    services: Injected,
    label: FromQuery[str],
    offset: Offset = 0,
    limit: Limit = 100,
    question: Question = FIRST,
) -> CategoryDetail:
    """One category, with its keywords and members. By default, all that an adoption teaches."""

    def look(model: Model) -> CategoryDetail:
        stored = model.taxonomy.stored_spelling(label, model.settings.separator)
        return CategoryDetail(model.category(stored), model.members(stored)[offset:][:limit])

    return await found(services.model.of(question).read(look))


@get("/categories/quality", responses=PROBLEMS_OR_JOB)
async def list_quality(
    services: Injected, wait: Wait = 5, question: Question = FIRST
) -> Response[dict[str, Quality]]:
    """How well each category is told from the others, by label."""
    if isinstance(survey := await survey_or_job(services, wait, question), Job):
        return Response(survey, status_code=202)  # type: ignore[arg-type]
    return Response(survey.quality)


@post("/categories/rename", status_code=204, responses=PROBLEMS)
async def rename_category(change: Changing, data: JSONBody[Moving]) -> None:
    """Rename a category with its subtree, or name a discovered one, which teaches its members."""
    await change.once(lambda it: it.rename(data.source, data.target, data.leave_out, data.only))


@post("/categories/merge", status_code=204, responses=PROBLEMS)
async def merge_category(change: Changing, data: JSONBody[Moving]) -> None:
    """Merge a category into one that exists."""
    await change.once(lambda it: it.merge(data.source, data.target, data.leave_out, data.only))


@post("/categories/split", status_code=204, responses=PROBLEMS)
async def split_category(change: Changing, data: JSONBody[Splitting]) -> None:
    """Replace a category by several. Its examples follow the labels that people give to those."""
    await change.once(lambda it: it.split(data.label, data.into))


@post("/categories/delete", status_code=204, responses=PROBLEMS)
async def delete_category(change: Changing, data: JSONBody[Deleting]) -> None:
    """Delete a category with its subtree and their examples, or reject a discovered one."""
    await change.once(lambda it: it.delete(data.label))
