"""Try: tag a text, see why it got its answer, and teach the right one."""

from litestar import Response, get, post
from litestar.di import NamedDependency

from knnstream.events import Document
from knnstream.model.model import Model
from knnstream.results import Result
from knnstream.review.items import SimilarExample
from knnstream_daemon.web.console.visit import LabelNames, Visit


@get("/try")
async def try_page(visit: NamedDependency[Visit]) -> Response[str]:
    return visit.page("try.html", text="", result=None)


@post("/try")  # Not a GET: the text would stay in the browser's history and a proxy's log.
async def try_text(visit: NamedDependency[Visit]) -> Response[str]:
    return await _answer(visit)


@post("/try/teach")
async def teach_text(visit: NamedDependency[Visit]) -> Response[str]:
    labels = visit.fields.labels()
    await visit.services.teaching.teach(_text(visit), labels)
    visit.visitor.notice = visit.say("Labelled “{label}”.", label=" + ".join(labels))
    return await _answer(visit)


def _text(visit: Visit) -> str:
    return visit.fields["text"].replace("\r\n", "\n")  # A browser's spelling of a line break.


async def _answer(visit: Visit) -> Response[str]:
    model, text = visit.services.model, _text(visit)
    [result] = await visit.services.messages.tag([Document("try", text)], explain=True)
    neighbors = await model.read(lambda model: _neighbors(model, result))
    names = await model.read(LabelNames.of)
    return visit.page("try.html", text=text, result=result, neighbors=neighbors, names=names)


def _neighbors(model: Model, result: Result) -> list[SimilarExample]:
    return [
        SimilarExample.near(model.examples[each.id], each.similarity)
        for each in result.neighbors or ()
        if each.id in model.examples
    ]
