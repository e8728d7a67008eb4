"""Lets rules overrule the model's answers. They change results, never the model."""

from collections.abc import Callable, Sequence

from knnstream.events import Document
from knnstream.results import Result
from knnstream.settings import ModelSettings
from knnstream.settings.rules import rule_matcher


class Rules:
    def __init__(self, settings: ModelSettings) -> None:
        self._rules = settings.rules
        self._multi_label = settings.multi_label
        self._matcher = rule_matcher(settings.rules)

    def decide(
        self,
        documents: Sequence[Document],
        results: Sequence[Result],
        resolve: Callable[[str], str],
    ) -> None:
        """Rewrite the results on which a rule fires. Their `candidates` stay the model's own.

        `resolve` says where a rename or merge has taken a label.
        """
        for document, result in zip(documents, results, strict=True):
            fired = [self._rules[n] for n in self._matcher.firing(document.title, document.text)]
            if not fired:
                continue
            labels = [resolve(rule.label) for rule in fired]
            if not self._multi_label:
                del labels[1:]
            elif result.status == "known":
                labels += result.labels
            result.label, result.labels = labels[0], list(dict.fromkeys(labels))
            result.status, result.confidence, result.reason = "known", 1.0, None
            result.rule = fired[0].name
