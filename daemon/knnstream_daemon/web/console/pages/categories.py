"""Categories: the tree, one category, and the steps that name, move, split and delete it."""

from operator import attrgetter, ne

from litestar import Response, get, post
from litestar.di import NamedDependency
from litestar.response import Redirect

from knnstream.labels import is_within, moved
from knnstream.model.model import Model
from knnstream.results import Category
from knnstream.review.search import searching
from knnstream.text.normalizing import normalize
from knnstream_daemon.web.console.rendering import described, digest, url
from knnstream_daemon.web.console.visit import LabelNames, Paging, Visit

_ROWS = 200
_EXAMPLES = 20


@get("/categories")
async def categories(visit: NamedDependency[Visit]) -> Response[str]:
    query, survey = visit.fields["q"], await visit.survey()
    every, names = await visit.model.read(lambda model: (model.categories(), LabelNames.of(model)))
    wanted = normalize(query).split()
    found = [each for each in every if _matches(each, wanted)] if wanted else every
    known = {*names.labels, *names.parents}
    taught = [each for each in found if each.label in known]
    discovered = [each for each in found if each.kind == "discovered"]
    paging = Paging.of(visit.fields["page"], _ROWS, len(taught))
    return visit.page(
        "categories.html",
        query=query,
        rows=paging.cut(taught),
        paging=paging,
        separator=names.separator,
        quality=survey.quality,
        discovered=sorted(discovered, key=attrgetter("size"), reverse=True),
    )


@get("/category")
async def category(visit: NamedDependency[Visit]) -> Response[str]:
    model = visit.model
    names = await model.read(LabelNames.of)
    label = await model.read(lambda model: _present_name(model, visit.fields["label"]))
    if await model.read(lambda model: bool(model.catalog.discovered(label))):
        category, members = await model.read(lambda it: (it.category(label), it.members(label)))
        return visit.page("discovered.html", names=names, category=category, members=members)
    found = await model.read_steps(lambda model: searching(model, label=label, limit=_EXAMPLES))
    quality = (await visit.survey()).quality.get(label)
    split = await model.read(lambda model: _part_in_a_split(model, label))
    return visit.page(
        "category.html", label=label, found=found, quality=quality, names=names, **split
    )


@post("/category/move")
async def move_category(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    fields = visit.fields
    source, target = fields["source"], fields["target"]
    if not fields["merging"]:
        await visit.teaching.rename(source, target)
        return visit.go(url("/category", label=target), visit.say("Renamed."), visit.origin.token)

    def consequence(model: Model) -> tuple[str, list[tuple[str, str]], list[str], int]:
        event = model.merge(source, target, token="")  # Only one that can be done is asked about.
        separator, below = model.settings.separator, model.catalog.taught(event.source)
        moves = [(each, moved(each, event.source, event.target, separator)) for each in below]
        merged_in = _merged_into(model, below)
        count = len({id for old, new in moves if old != new for id in model.taxonomy.members[old]})
        return event.target, [(a, b) for a, b in moves if a not in (b, source)], merged_in, count

    # New examples with the old label may keep coming, and would go to the target in any case.
    target, moves, merged_in, count = await visit.model.read(consequence)
    if visit.confirms(moves, merged_in):
        await visit.teaching.merge(source, target)
        return visit.go(url("/category", label=target), visit.say("Merged."), visit.origin.token)
    return visit.page(
        "confirm_merge.html",
        source=source,
        target=target,
        moves=moves,
        count=count,
        fields={"source": source, "target": target, "merging": "true"},
        back=url("/category", label=source),
    )


@post("/category/split")
async def split_category(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    fields = {name: visit.fields[name] for name in ("source", "into")}
    source, into = fields["source"], [*filter(str.strip, fields["into"].splitlines())]

    def consequence(model: Model) -> tuple[tuple[str, ...], int]:
        event = model.split(source, into, token="")  # Only one that can be done is asked about.
        return event.into, len(model.taxonomy.members[event.source])

    halves, count = await visit.model.read(consequence)
    if visit.confirms(source, halves):
        await visit.teaching.split(source, into)
        notice = visit.say("Split. Now label some examples of each new category.")
        return visit.go("/review", notice, visit.origin.token)
    back = url("/category", label=source)
    return visit.page(
        "confirm_split.html", source=source, halves=halves, count=count, fields=fields, back=back
    )


@post("/category/adopt")
async def adopt_category(visit: NamedDependency[Visit]) -> Redirect:
    model, ticked = visit.model, visit.fields.members()
    # It may have been joined with another discovered category meanwhile.
    source = await model.read(lambda it: _present_name(it, visit.fields["source"]))
    before = await model.read(lambda it: [it.examples.get(each.id) for each in ticked])
    await visit.teaching.rename(source, visit.fields["target"], only=ticked)
    after = await model.read(lambda it: [it.examples.get(each.id) for each in ticked])
    return await visit.taught(sum(map(ne, before, after)), [visit.fields["target"]])


@post("/category/delete")
async def delete_category(visit: NamedDependency[Visit]) -> Response[str] | Redirect:
    source = visit.fields["source"]

    def consequence(model: Model) -> tuple[list[str], str, dict[str, object]]:
        if model.catalog.discovered(source):
            found = model.category(source)
            return [], "", {"is_discovered": True, "label": described(found), "count": found.size}
        model.delete(source, token="")  # Only a deletion that can be done is asked about.
        ids, separator = sorted(model.catalog.member_ids(source)), model.settings.separator
        labels, below = (
            map(model.resolve, model.settings.descriptions),
            model.catalog.taught(source),
        )
        stays = any(is_within(label, source, separator) for label in labels)
        by_hand = [id for id in ids if model.examples[id].origin.via not in ("kafka", "api")]
        facts = {"count": len(ids), "categories": len(below), "is_described": stays}
        curated = digest(by_hand, _merged_into(model, below))
        return ids, curated, {"is_discovered": False, "label": source, **facts}

    ids, curated, facts = await visit.model.read(consequence)
    # Labelled traffic may never stop, so the second question says that it goes too.
    if visit.confirms(ids) or visit.fields["besides_traffic"] == curated != "":
        await visit.teaching.delete(source)
        return visit.go("/categories", visit.say("Deleted."))
    fields = {"source": source, "besides_traffic": curated if visit.fields["confirmed"] else ""}
    return visit.page(
        "confirm_delete.html", fields=fields, back=url("/category", label=source), **facts
    )


def _merged_into(model: Model, labels: list[str]) -> list[str]:
    return sorted(each for each in model.taxonomy.aliases if model.resolve(each) in labels)


def _matches(category: Category, wanted: list[str]) -> bool:
    words = normalize(" ".join([category.label, category.name, *category.keywords]))
    return all(word in words for word in wanted)


def _present_name(model: Model, label: str) -> str:
    """A link may be older than a rename."""
    separator = model.settings.separator
    label = model.taxonomy.stored_spelling(label, separator)
    exists = model.catalog.discovered(label) or model.taxonomy.labels_within(label, separator)
    return label if exists else model.resolve(label)


def _part_in_a_split(model: Model, label: str) -> dict[str, object]:
    halves = model.successors([label]) if model.is_split(label) else []
    return {"halves": halves, "is_half": any(label in each.labels for each in model.splits)}
