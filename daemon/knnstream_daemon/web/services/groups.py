"""The groups among the messages that wait for review."""

from collections import Counter
from itertools import islice
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from knnstream.events import Document
from knnstream.model.encoding import Encoding
from knnstream.model.model import Model
from knnstream.review.groups import Space, grouping
from knnstream.review.pool import Pool, id_of, name_of
from knnstream_daemon.web.services.jobs import Job, Jobs
from knnstream_daemon.web.services.review import Review
from knnstream_daemon.web.services.shared_model import SharedModel

MAX_GROUPS = 500
_SHOWN = 8
_GROWTH = 1.25  # Once so many times as many messages wait, they are grouped again.


class WaitingGroup(Struct):
    """`messages` are typical ones that still wait. `label` is what the first were given."""

    name: str
    share: float
    label: str
    messages: list[Document]


class _Found(NamedTuple):
    name: str
    members: dict[str, int]  # Each one's key in the pool, by its name. No text is kept.


class Groups:
    """Keeps the latest grouping, so that the groups stay in place while people name them."""

    def __init__(self, model: SharedModel, jobs: Jobs, review: Review) -> None:
        self._model, self._jobs, self._review = model, jobs, review
        self._found: list[_Found] = []
        self._job: Job | None = None
        self._waiting = 0  # How many messages waited when they were grouped.

    def start(self, count: int | None = None) -> Job:
        """Group the messages anew, after any grouping that is under way."""
        earlier = self._job

        async def work(job: Job) -> None:
            if earlier:
                await self._jobs.wait(earlier, None)
            entries, waiting = await self._review.unlabelled(), len(self._review)
            keys = {name_of(each.document): each.key for each in entries}
            # Two files may number their messages alike, so names stand in for the ids.
            documents = [replace(e.document, id=name_of(e.document)) for e in entries]
            space = await self._model.read(
                lambda model: Space(model, Encoding(model.settings, model.encoding.record))
            )
            groups = await self._model.other_steps(grouping(space, documents, count), job.advance)
            self._found = [
                _Found(g.name, {name: keys[name] for name in _spread(g.ids)}) for g in groups
            ]
            self._waiting = waiting

        self._job = self._jobs.start("groups", work)
        return self._job

    async def current(self, seconds: float | None) -> list[WaitingGroup] | Job:
        """The groups, or the job that makes them if that fails or takes longer than this."""
        if not self._job:
            groups = await self._review.look(self._as_of_now)
            if any(g.messages for g in groups) and len(self._review) <= _GROWTH * self._waiting:
                return groups
        job = await self._jobs.wait(self._job or self.start(), seconds)
        if job is self._job and job.state != "running":
            self._job = None
        return await self._review.look(self._as_of_now) if job.state == "done" else job

    def _as_of_now(self, model: Model, pool: Pool) -> list[WaitingGroup]:
        total, groups = sum(len(each.members) for each in self._found), []
        for name, members in self._found:
            examples = (model.examples.get(id_of(each)) for each in islice(members, _SHOWN))
            taught = (e for e in examples if e and name_of(e.document) in members)
            [(label, _)] = Counter(each.labels[0] for each in taught).most_common(1) or [("", 0)]
            waiting = (entry.document for entry in map(pool.get, members.values()) if entry)
            shown = {each.id: each for each in islice(waiting, _SHOWN)}  # A form ticks them by id.
            # The name may have been cut from a message that has been forgotten since.
            is_stale = model.forget_times and any(
                id_of(each) in model.forget_times for each in members
            )
            share = len(members) / total
            groups.append(WaitingGroup("" if is_stale else name, share, label, [*shown.values()]))
        return groups


def _spread(members: list[str]) -> list[str]:
    """Begin with some from all through the more typical half. The very first are much alike."""
    return members[:: len(members) // (2 * _SHOWN) or 1][:_SHOWN] + members
