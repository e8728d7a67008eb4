"""Label by hand: queued messages in Review or in Groups, or a text of one's own in Try."""

import secrets
from collections import Counter
from itertools import islice

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import Redirect

from knnstream.events import FIRST, Document
from knnstream.model.model import Model
from knnstream.results import Result
from knnstream.review.accuracy import accuracy
from knnstream.review.pool import stored
from knnstream.review.ranking import ReviewItem
from knnstream.review.search import SimilarExample
from knnstream_daemon.operations.review_queue import Reviewer
from knnstream_daemon.web.console.rendering import url
from knnstream_daemon.web.console.visit import LabelNames, Notice, Visit
from knnstream_daemon.web.services.groups import MAX_GROUPS
from knnstream_daemon.web.services.jobs import Job

_KEYS, _JOINS = 9, 4
_GROUPING_SECONDS = 1.0  # If it takes longer, the page shows its progress.
_RECENT = 3  # More would push the search off a small screen.
_LATEST_EXAMPLES = 5000  # Among which the recent labels are looked for.

_Choice = tuple[str, float | None]  # A label, and the confidence of a candidate.


@get("/review")
async def review(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    """The address names the window, so a reload shows the same message and a new tab another."""
    if not visit.fields["window"]:
        return _to_review(visit)
    queue, reviewer = visit.services.review, _reviewer(visit)
    item = next(iter(await queue.take(reviewer, 1, bool(visit.fields["only_random"]))), None)

    def facts(model: Model) -> dict[str, object]:
        names = LabelNames.of(model)
        shown = _questions(model, item, reviewer.name) if item else {}
        return {"names": names, "accuracy": accuracy(model), **shown}

    return visit.page(
        "review.html",
        item=item,
        view={name: visit.fields[name] for name in ("window", "only_random")},
        progress=await queue.progress(reviewer),
        waiting=len(queue),
        reads_topic=queue.reads_topic,
        **await visit.services.model.read(facts),
    )


@post("/review/label")
async def label_message(visit: NamedDependency[Visit]) -> Redirect:
    fields, labels = visit.fields, visit.fields.labels()
    answers = {
        name: fields.labels(f"other:{name}", f"answer:{name}")[: None if own.multi_label else 1]
        for name, own in visit.services.model.settings.questions.items()
    }
    reviewer, id, token = _reviewer(visit), fields["id"], fields["token"]
    await visit.services.review.label(reviewer, id, labels, token, answers)
    taught = [await visit.taught_as(own, name) for name, own in {FIRST: labels, **answers}.items()]
    label = " · ".join(filter(None, taught))
    return _to_review(visit, visit.say("Labelled “{label}”.", label=label))


@post("/review/skip")
async def skip_message(visit: NamedDependency[Visit]) -> Redirect:
    await visit.services.review.skip(_reviewer(visit), visit.fields["id"], visit.fields["token"])
    return _to_review(visit, visit.say("Skipped."))


@post("/review/unskip")
async def unskip_messages(visit: NamedDependency[Visit]) -> Redirect:
    await visit.services.review.unskip(_reviewer(visit))
    return _to_review(visit)


@post("/review/undo")
async def undo_label(visit: NamedDependency[Visit]) -> Redirect:
    await visit.services.review.undo(_reviewer(visit), visit.fields["token"])
    return _to_review(visit, visit.say("Undone. Here is the message again."))


def _reviewer(visit: Visit) -> Reviewer:
    return Reviewer(visit.person.name or visit.who, visit.fields["window"], visit.person.name)


def _to_review(visit: Visit, notice: str = "") -> Redirect:
    window = visit.fields["window"] or secrets.token_hex(4)
    return visit.go(url("/review", window=window, only_random=visit.fields["only_random"]), notice)


@post("/review/clear")
async def clear_queue(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    queue = visit.services.review
    if not visit.confirms():
        return visit.page("confirm_clear.html", count=len(queue), fields={}, back="/review")
    await queue.clear()
    return visit.go("/review")


def _recent_labels(model: Model, by: str) -> list[str]:
    latest = islice(reversed(model.taxonomy.examples.values()), _LATEST_EXAMPLES)
    own = (each for each in latest if each.origin.via == "review" and each.origin.by == by)
    return list(dict.fromkeys(label for each in own for label in each.labels))[:_RECENT]


def _questions(model: Model, item: ReviewItem, by: str) -> dict[str, object]:
    """What each question offers, and the labels that people have given the message already."""
    document, further, labelled = Document(item.id, item.text, item.title), {}, {}
    for name, own in model.by_question.items():
        if (example := stored(own, document)) and example.origin.source == "person":
            labelled[name] = example.labels
    for name, own in model.questions.items():
        asked = ReviewItem.of(own, document, False)
        names, choices = LabelNames.of(own), _choices(own, asked, by)
        further[name] = {
            "choices": choices,
            "machine_labels": asked.machine_labels,
            "others": [each for each in names.labels if each not in dict(choices)],
            "is_listed": names.is_closed,
            "is_multi_label": own.settings.multi_label,
        }
    return {"choices": _choices(model, item, by), "further": further, "labelled": labelled}


def _choices(model: Model, item: ReviewItem, by: str) -> list[_Choice]:
    """If each label can have a key it keeps that key. Else the likeliest, then the latest used."""
    labels = LabelNames.of(model).labels
    choices = {each.label: each.confidence or None for each in item.candidates}
    choices |= {label: None for label in item.machine_labels if label not in choices}
    if len(labels) <= _KEYS:
        return [(label, choices.get(label)) for label in labels]
    for label in _recent_labels(model, by):
        choices.setdefault(label, None)
    return list(choices.items())[:_KEYS]


@get("/groups")
async def groups_page(visit: NamedDependency[Visit]) -> Response[str]:
    """It shows the numbered `group`, or else the next `after` that one that has no label yet."""
    groups = await visit.services.groups.current(_GROUPING_SECONDS)
    if isinstance(groups, Job):
        return visit.page("job.html", job=groups, choices={})
    waiting = {number: each for number, each in enumerate(groups, 1) if each.messages}
    asked, after = _number(visit, "group"), _number(visit, "after")
    unnamed = (number for number in waiting if number > after and not waiting[number].label)
    group = waiting.get(number := asked if asked in waiting else next(unnamed, 0))

    def facts(model: Model) -> dict[str, object]:
        likely = Counter({each.label: 0 for each in groups if each.label})
        for result in model.tag(group.messages if group else []):
            likely.update({each.label: round(100 * each.confidence) for each in result.candidates})
        labels = [*dict(likely.most_common(_JOINS))]
        return {"names": LabelNames.of(model), "likely": labels, "most": MAX_GROUPS}

    context = await visit.services.model.read(facts)
    return visit.page("groups.html", groups=groups, group=group, number=number, **context)


@post("/groups")
async def group_again(visit: NamedDependency[Visit]) -> Redirect:
    visit.services.groups.start(min(_number(visit, "count"), MAX_GROUPS) or None)
    return visit.go("/groups")


@post("/groups/label")
async def label_group(visit: NamedDependency[Visit]) -> Redirect:
    labels = visit.fields.labels()
    count = await visit.services.review.label_many(visit.fields.members(), labels, visit.origin)
    # Not after this group itself, so that it comes again if its label is undone.
    return await visit.taught(count, labels, url("/groups", after=_number(visit, "group") - 1))


def _number(visit: Visit, name: str) -> int:
    return int(visit.fields[name][:9]) if visit.fields[name].isdecimal() else 0


@get("/try")
async def try_page(visit: NamedDependency[Visit]) -> Response[str]:
    return visit.page("try.html", text="", result=None)


@post("/try")  # Not a GET: the text would stay in the browser's history and a proxy's log.
async def try_text(visit: NamedDependency[Visit]) -> Response[str]:
    return await _answer(visit)


@post("/try/teach")
async def teach_text(visit: NamedDependency[Visit]) -> Response[str]:
    labels = visit.fields.labels()
    await visit.teaching.teach(_text(visit), labels)
    notice = visit.say("Labelled “{label}”.", label=await visit.taught_as(labels))
    return await _answer(visit, notice=Notice(notice, visit.origin.token), here="/try")


def _text(visit: Visit) -> str:
    return visit.fields["text"].replace("\r\n", "\n")  # A browser's spelling of a line break.


async def _answer(visit: Visit, **context: object) -> Response[str]:
    model, text = visit.services.model, _text(visit)
    [result] = await visit.services.messages.tag([Document("try", text)], explain=True)
    neighbors = await model.read(lambda model: _neighbors(model, result))
    names = await model.read(LabelNames.of)
    context |= {"text": text, "result": result, "neighbors": neighbors, "names": names}
    return visit.page("try.html", **context)


def _neighbors(model: Model, result: Result) -> list[SimilarExample]:
    return [
        SimilarExample.near(model.examples[each.id], each.similarity)
        for each in result.neighbors or ()
        if each.id in model.examples
    ]
