"""Fill a template, in the language that the browser asks for."""

import hashlib
import re
import time
import tomllib
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from litestar import MediaType, Response
from msgspec import json, msgpack

from knnstream.errors import Detail, with_code
from knnstream.events import Learn
from knnstream.messages.values import cell_text
from knnstream.results import Category
from knnstream.review.accuracy import FEWEST_PICKS
from knnstream.review.search import Example
from knnstream.translation import Translator, preferred_language
from knnstream_daemon.web.limits import MAX_UPLOAD_BYTES
from knnstream_daemon.web.problems import Refusal
from knnstream_daemon.web.sessions import AnyRequest, person_of, way_to_root

STATIC_FOLDER = Path(__file__).with_name("static")
PHRASES = tomllib.loads(Path(__file__).with_name("errors.toml").read_text("utf-8"))
WEAK = 0.7  # A category's precision or recall below this stands out.
_EXCERPT_CHARS = 300
# After these errors, the page that the form was on is out of date, and is loaded again.
_OUTDATED = {"not_as_seen", "changed_since", "members_gone", "not_waiting", "nothing_to_undo"}
_OUTDATED |= {"no_user", "no_change", "no_example", "no_category", "no_import"}
_OF_QUESTION = re.compile(r"/(categories|category|examples?|suspects)(\?|$)")
# Users' text cannot look like this, since its quotation marks are escaped.
_ADDRESS = re.compile(r'\b(href|src|action|formaction|data-previews)="/')


def translator(request: AnyRequest) -> Translator:
    return Translator(preferred_language(request.headers.get("accept-language", "")))


def render(
    request: AnyRequest, template: str, status: int = 200, /, **context: object
) -> Response[str]:
    _ = translator(request)
    here = url(request.url.path, **dict(request.query_params.items()))
    helpers = {"_": _, "ago": partial(_ago, _), "explained": partial(sentence, _), "here": here}
    helpers["by_sentence"] = partial(_by_sentence, _)
    helpers["url"] = partial(_url_within, str(context.setdefault("question", "")))
    page = templates().get_template(template).render(helpers | context, person=person_of(request))
    # What the script fetches goes into the page on the screen, which is at the top level.
    root = way_to_root("/" if "x-tab" in request.headers else request.scope["path"])
    page = _ADDRESS.sub(rf'\1="{root}', page)
    return Response(page, status_code=status, media_type=MediaType.HTML)


def problem_page(request: AnyRequest, refusal: Refusal) -> Response[str]:
    problem = with_code(refusal.detail, refusal.problem.reason)
    is_outdated = problem.code in _OUTDATED
    response = render(
        request, "problem.html", refusal.status, problem=problem, is_outdated=is_outdated
    )
    response.headers.update(refusal.headers)
    return response


@cache
def static_path() -> str:
    """It changes with the files, so a browser may keep them for good."""
    contents = b"".join(path.read_bytes() for path in sorted(STATIC_FOLDER.iterdir()))
    return f"/static/{hashlib.sha256(contents).hexdigest()[:8]}"


def url(path: str, /, **fields: object) -> str:
    """An address of the console, without its empty fields.

    >>> url("/examples", q="a&b", label="")
    '/examples?q=a%26b'
    """
    query = urlencode({name: value for name, value in fields.items() if value}, doseq=True)
    return f"{path}{'&' if '?' in path else '?'}{query}" if query else path


def is_of_question(address: str) -> bool:
    """Whether the page is about one question, and the address does not say which."""
    return bool(_OF_QUESTION.match(address)) and not re.search("[?&]question=", address)


def _url_within(asked: str, path: str, /, **fields: object) -> str:
    """A link stays with the question of its page, unless it names another."""
    return url(path, **({"question": asked} if is_of_question(path) else {}) | fields)


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("knnstream_daemon.web.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        static=static_path(),
        fewest_picks=FEWEST_PICKS,
        weak=WEAK,
        max_upload_bytes=MAX_UPLOAD_BYTES,
    )
    environment.filters.update(
        number="{:,}".format,
        percent="{:.0%}".format,
        moment=lambda ms: time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(ms // 1000)),
        shortened=_shortened,
        described=described,
        as_json=lambda value: json.encode(value).decode(),
        example_digest=example_digest,
        row_number=lambda place: place.rpartition(":")[2],
        cell=cell_text,
        pairs=lambda names: [(name, name) for name in names],
    )
    return environment


def described(category: Category) -> str:
    """What to call a discovered category, whose label says nothing."""
    return category.name or " ".join(category.keywords[:3]) or category.label


def digest(*facts: object) -> str:
    """Stands in a form for what its page showed."""
    return hashlib.blake2b(msgpack.encode(facts), digest_size=8).hexdigest()


def example_digest(example: Example | Learn) -> str:
    return digest(example.id, example.title, example.text, sorted(example.labels))


def sentence(_: Translator, problem: str) -> str:
    """An error in the reader's language.

    >>> sentence(Translator("en"), Detail("no a/b to merge into", "no_category", label="a/b"))
    'There is no category “a/b”.'
    """
    if isinstance(problem, Detail) and (phrase := PHRASES.get(problem.code)):
        return _(phrase, **problem.fields)
    return _("That cannot be done: {reason}", reason=problem)


def _by_sentence(_: Translator, problems: list[tuple[str, str]]) -> dict[str, list[str]]:
    """The places that have each problem."""
    places: dict[str, list[str]] = {}
    for place, problem in problems:
        places.setdefault(sentence(_, problem), []).append(place)
    return places


def _shortened(text: str) -> str:
    return text if len(text) <= _EXCERPT_CHARS else text[:_EXCERPT_CHARS] + "…"


def _ago(_: Translator, moment: float) -> str:
    """Unlike a time of day, this needs no time zone."""
    minutes = int(time.time() - moment) // 60
    if minutes < 1:
        return _("just now")
    if minutes < 60:
        return _("{count:minute|minutes} ago", count=minutes)
    if minutes < 24 * 60:
        return _("{count:hour|hours} ago", count=minutes // 60)
    return _("{count:day|days} ago", count=minutes // (24 * 60))
