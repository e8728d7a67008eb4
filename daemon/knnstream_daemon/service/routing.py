"""Decides which topics a result goes to."""

import logging
import math
from bisect import bisect_right

from knnstream.errors import InputError, SettingsError
from knnstream.events import FIRST
from knnstream.labels import clean_label, discovered_name, is_within
from knnstream.model.model import Model
from knnstream.results import Answer, Result
from knnstream_daemon.config.schema import Route, TopicsConfig

log = logging.getLogger("knnstream")


class Router:
    """The routes as they apply to a model now. Make one a batch, since categories get renamed."""

    def __init__(self, topics: TopicsConfig, model: Model) -> None:
        self._topics = topics
        self._models = models = model.by_question
        routes = [route for route in topics.routes if route.question in models]
        self._routes = [(route, _subtrees(route, models[route.question])) for route in routes]
        self._bounds = sorted({x for r in topics.routes for x in (r.min_confidence, r.below or 0)})
        self._output_only = [topics.output]
        self._decided: dict[tuple[object, ...], list[str]] = {}

    def topics(self, result: Result) -> list[str]:
        """Each topic once, however many of its routes match."""
        if not self._routes:
            return self._output_only
        routed = self.routed(FIRST, result)
        for question, answer in (result.answers or {}).items():
            routed = [*dict.fromkeys(routed + self.routed(question, answer))]
        return (
            routed if routed and not self._topics.routed_to_output else self._output_only + routed
        )

    def routed(self, question: str, answer: Result | Answer) -> list[str]:
        """The topics of the routes that one question's answer fits."""
        key = question, answer.status, bisect_right(self._bounds, answer.confidence), *answer.labels
        if key not in self._decided:
            self._decided[key] = self._decide(question, answer)
        return self._decided[key]

    def revision_topics(self, result: Result) -> list[str]:
        """The revisions topic takes the output topic's place, and gets the routed ones too."""
        output, revisions = self._topics.output, self._topics.revisions
        if revisions == output:
            return self.topics(result)
        return [topic for topic in (revisions, *self.topics(result)) if topic and topic != output]

    def _decide(self, question: str, answer: Result | Answer) -> list[str]:
        labels, model = answer.labels, self._models.get(question, self._models[FIRST])
        if answer.status != "partial":  # Its category may have been renamed since it was tagged.
            labels = [*labels, *map(model.resolve, labels)]
        separator = model.settings.separator
        routed = (
            route.topic
            for route, subtrees in self._routes
            if route.question == question
            and (not route.statuses or answer.status in route.statuses)
            and route.min_confidence <= answer.confidence < (route.below or math.inf)
            and (not subtrees or any(_lies_in(label, subtrees, separator) for label in labels))
        )
        return [*dict.fromkeys(routed)]


def check_routes(topics: TopicsConfig, model: Model) -> None:
    """Refuse a label that cannot be one. Warn of one that no category has, as after a typo."""
    separator = model.settings.separator
    for route in topics.routes:
        if (own := model.by_question.get(route.question)) is None:
            log.warning(
                "a route's question is not in model.questions", extra={"topic": route.topic}
            )
            continue
        known = [category.label for category in own.categories()]
        for label in route.labels:
            subtrees = _subtrees(Route(route.topic, label), own)
            if not any(_lies_in(each, subtrees, separator) for each in known):
                log.warning(
                    "a route's label is no category yet",
                    extra={"label": label, "topic": route.topic},
                )


def _subtrees(route: Route, model: Model) -> set[str]:
    """The route's labels as they are written, and where a change of categories took them."""
    try:
        labels = [clean_label(label, model.settings.separator) for label in route.labels]
    except InputError as error:
        raise SettingsError(f"kafka.topics.routes: {error}") from None
    return {*labels, *map(model.resolve, labels), *model.successors(labels)}


def _lies_in(label: str, subtrees: set[str], separator: str) -> bool:
    # A discovered category also goes by its bare name.
    return discovered_name(label, separator) in subtrees or any(
        is_within(label, subtree, separator) for subtree in subtrees
    )
