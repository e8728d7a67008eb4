"""One request for a page: who asks, in which language, and how to answer."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import quote, unquote

from litestar import Response
from litestar.datastructures import Cookie
from litestar.di import NamedDependency
from litestar.response import Redirect
from msgspec import DecodeError, json

from knnstream.errors import InputError
from knnstream.events import Document, Learn, Origin
from knnstream.labels import clean_labels, discovered_name, lineage
from knnstream.model.model import Model
from knnstream.review.search import spellings_of, stored_example
from knnstream.review.survey import Survey
from knnstream_daemon.stores.store import new_token
from knnstream_daemon.web.console.rendering import (
    digest,
    example_digest,
    is_of_question,
    render,
    translator,
    url,
)
from knnstream_daemon.web.services import Services
from knnstream_daemon.web.services.teaching import Editor
from knnstream_daemon.web.sessions import AnyRequest, person_of, safe_path

_NOTICE_CHARS, _NOTICE_SECONDS = 320, 60  # So many characters fit in a cookie.

_PATIENCE_SECONDS = 0.1
_QUICK_EXAMPLES = 2000

T = TypeVar("T")


class Notice(NamedTuple):
    """What the last step did. With the token of its `change`, it offers to undo that.

    A cookie carries it to the next page of the same tab, whichever server makes that.
    """

    text: str = ""
    change: str = ""


class Form:
    """The fields of a form or of an address. One that is missing is empty."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        self.pairs = [(name, value) for name, value in pairs if isinstance(value, str)]

    def __getitem__(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key == name and value]

    def members(self) -> list[Document]:
        """The ticked messages of a `members` list, as the page had them."""
        try:
            shown = json.decode(self["shown"], type=list[Document])
        except DecodeError:
            raise InputError("the form lacks its messages", "not_as_seen") from None
        return [each for each in shown if each.id in self.all("member")]

    def labels(self, *names: str) -> list[str]:
        """Those that were pressed, ticked or typed. The search field is often left blank."""
        return [label for name in names or ["label"] for label in self.all(name) if label.strip()]


class Visit:
    """Each handler gets one. `fields` holds a POST's form, or a GET's query."""

    def __init__(self, request: AnyRequest, services: Services, fields: Form) -> None:
        self.request, self.services, self.fields = request, services, fields
        self.person = person_of(request)
        self.who = self.person.session  # Tells one browser from another.
        # Of all that this visit changes, which is one change in the history.
        self.origin = Origin(token=new_token(), by=self.person.name, via="console")
        self.question = fields["question"]  # On Overview, Categories and Examples.
        self.model = services.model.of(self.question)
        self.teaching = Editor(services.model, self.origin, self.question)
        self.say = translator(request)
        self._notice_name = f"notice-{digest(request.headers.get('x-tab'))}"
        # For the templates that all pages share.
        self._frame: dict[str, object] = {"is_measuring": False, "asks_again": False}

    @property
    def back(self) -> str:
        """The page that a form came from."""
        return safe_path(self.fields["back"])

    def page(self, template: str, **context: object) -> Response[str]:
        carried = self.request.cookies.get(self._notice_name, "")
        change, _, text = unquote(carried).partition(" ")
        is_store_down = self.services.model.problem is not None
        frame = self._frame | {"notice": Notice(text, change), "is_store_down": is_store_down}
        frame |= {"question": self.question, "questions": self.services.model.settings.questions}
        response = render(self.request, template, **frame | context)
        if carried:
            response.delete_cookie(self._notice_name)
        return response

    def go(self, path: str, notice: str = "", change: str = "") -> Redirect:
        value = quote(f"{change} {notice[:_NOTICE_CHARS]}", safe="")
        cookie = Cookie(self._notice_name, "/", value, _NOTICE_SECONDS, httponly=True)
        path = url(path, question=self.question) if is_of_question(path) else path
        return Redirect(path, status_code=303, cookies=[cookie] if notice else [])

    def confirms(self, *consequence: object) -> bool:
        """Whether the person has agreed to exactly this. If not, show a `confirm.html`."""
        given, wanted = self.fields["confirmed"], digest(*consequence)
        self._frame |= {"confirmation": wanted, "asks_again": bool(given)}
        return given == wanted

    async def examples_as_seen(self) -> list[Learn]:
        """The examples with the form's ids, unless one is no longer as the page showed it."""
        ids, seen = self.fields.all("id"), self.fields.all("seen")
        if not ids:
            raise InputError("no example was chosen", "none_chosen")
        found = await self.model.read(lambda it: [stored_example(it, id) for id in ids])
        if not set(map(example_digest, found)).issubset(seen):
            raise InputError("an example has changed since it was shown", "not_as_seen")
        return found

    async def taught_as(self, labels: Sequence[str], question: str = "") -> str:
        """The categories that these labels went to, which a merge may have made other ones."""
        cleaned = clean_labels(labels, self.services.model.settings.separator)
        model = self.services.model.of(question or self.question)
        return " + ".join(await model.read(lambda it: dict.fromkeys(map(it.resolve, cleaned))))

    async def taught(self, count: int, labels: Sequence[str], back: str = "") -> Redirect:
        """Go `back`, or else to the category, with a notice that offers an undo."""
        label = await self.taught_as(labels)
        notice = self.say("Taught {count:example|examples} as “{label}”.", count=count, label=label)
        return self.go(back or url("/category", label=label), notice, self.origin.token)

    async def survey(self) -> Survey:
        """The latest finished survey. If the model has changed since, the page marks it so."""
        surveys = self.services.surveys(self.question)
        if (job := surveys.current()[1]) and job.total <= _QUICK_EXAMPLES:
            await self.services.jobs.wait(job, _PATIENCE_SECONDS)
        self._frame["is_measuring"] = surveys.is_behind
        return await self.model.read((surveys.latest or Survey()).without_gone)


async def begin_visit(request: AnyRequest, services: NamedDependency[Services]) -> Visit:
    fields = await request.form() if request.method == "POST" else request.query_params
    return Visit(request, services, Form(list(fields.multi_items())))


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
    """What a label search offers."""

    labels: list[str]
    parents: list[str]  # Categories that take no labels: levels above the others, or split ones.
    former: dict[str, str]  # Where each name leads that was renamed or merged.
    separator: str
    is_closed: bool  # The config lists the categories, so there can be no new one.

    @classmethod
    def of(cls, model: Model) -> Self:
        separator = model.settings.separator
        listed = (*model.settings.categories, *model.settings.descriptions)
        labels = set(model.successors([*model.taxonomy.members, *listed]))
        nodes = {node for e in (*labels, *model.taxonomy.members) for node in lineage(e, separator)}
        former = {
            name: goal
            for name in model.taxonomy.aliases
            if (goal := model.resolve(name)) != name and not discovered_name(name, separator)
        }
        is_closed = bool(model.settings.categories)
        return cls(sorted(labels), sorted(nodes - labels), former, separator, is_closed)

    @property
    def spellings(self) -> dict[str, str]:
        return spellings_of(" ".join([*self.labels, *self.former]))
