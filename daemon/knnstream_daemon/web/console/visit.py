"""One request for a page: who asks, in which language, and how to answer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeVar

from litestar import Response
from litestar.di import NamedDependency
from litestar.response import Redirect

from knnstream.labels import lineage
from knnstream.model.model import Model
from knnstream.review.survey import Survey
from knnstream_daemon.web.console.rendering import render, translator
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.sessions import AnyRequest, safe_path, who

_VISITORS = 200

_PATIENCE_SECONDS = 0.1
_QUICK_EXAMPLES = 2000

T = TypeVar("T")


@dataclass
class Visitor:
    """What the console remembers of one browser between pages."""

    notice: str = ""  # For the next page: what the last step did.
    # The labels that the last relabelling replaced, by id, and whether the notice offers them back.
    former_labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    offers_undo: bool = False
    labelled: set[str] = field(default_factory=set)  # The ids of the messages.
    recent_labels: list[str] = field(default_factory=list)  # The latest first.


Visitors = Callable[[str], Visitor]  # By the id of a session.


def new_visitors() -> Visitors:
    """Past a bound, those who have been away longest are dropped."""
    return lru_cache(_VISITORS)(lambda session: Visitor())


class Form:
    """The fields of a form or of an address. One that is missing is empty."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        self.pairs = [(name, value) for name, value in pairs if isinstance(value, str)]

    def __getitem__(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key == name and value]

    def labels(self) -> list[str]:
        """Those that were pressed, ticked or typed. The search field is often left blank."""
        return [label for label in self.all("label") if label.strip()]


class Visit:
    """Each handler gets one. `fields` holds a POST's form, or a GET's query."""

    def __init__(
        self, request: AnyRequest, services: Services, visitors: Visitors, fields: Form
    ) -> None:
        self.request, self.services, self.fields = request, services, fields
        self.who = who(request)
        self.visitor = visitors(self.who)
        self.say = translator(request)

    @property
    def back(self) -> str:
        """The page that a form came from."""
        return safe_path(self.fields["back"])

    def page(self, template: str, **context: object) -> Response[str]:
        context |= {"notice": self.visitor.notice, "offers_undo": self.visitor.offers_undo}
        self.visitor.notice, self.visitor.offers_undo = "", False
        is_store_down = self.services.model.problem is not None
        return render(self.request, template, is_store_down=is_store_down, **context)

    def go(self, path: str, notice: str = "", offers_undo: bool = False) -> Redirect:
        self.visitor.notice, self.visitor.offers_undo = notice, offers_undo
        return Redirect(path, status_code=303)


async def begin_visit(
    request: AnyRequest, services: NamedDependency[Services], visitors: NamedDependency[Visitors]
) -> Visit:
    fields = await request.form() if request.method == "POST" else request.query_params
    return Visit(request, services, visitors, Form(list(fields.multi_items())))


async def latest_survey(services: Services) -> Survey | None:
    """A small model is surveyed at once. Of a large one, this is the last finished survey."""
    survey, job = services.surveys.current()
    if job is None or job.total > _QUICK_EXAMPLES:
        return survey
    await services.jobs.wait(job, _PATIENCE_SECONDS)
    return services.surveys.current()[0]


class Paging(NamedTuple):
    """Page `number`, from 1, of a list of `total` rows."""

    number: int
    size: int
    total: int

    @classmethod
    def of(cls, asked: str, size: int, total: int) -> Self:
        """A page past the end becomes the last: the list may have shrunk since it was linked.

        >>> Paging.of("9", 50, 120).offset, Paging.of("x", 50, 120).offset
        (100, 0)
        """
        number = int(asked[:9]) if asked.isdecimal() else 1
        return cls(max(min(number, math.ceil(total / size)), 1), size, total)

    @property
    def pages(self) -> int:
        return math.ceil(self.total / self.size)

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    def cut(self, rows: Sequence[T]) -> Sequence[T]:
        return rows[self.offset : self.offset + self.size]


class LabelNames(NamedTuple):
    """`parents` are the levels above the labels that have no examples of their own."""

    labels: list[str]
    parents: list[str]
    separator: str

    @classmethod
    def of(cls, model: Model) -> Self:
        separator = model.settings.separator
        listed = (*model.settings.categories, *model.settings.descriptions)
        labels = {*model.taxonomy.members, *map(model.resolve, listed)}
        nodes = {node for label in labels for node in lineage(label, separator)}
        return cls(sorted(labels), sorted(nodes - labels), separator)
