"""Score each rule on the messages that it decided, beside what the model would have said."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from knnstream.evaluation.intervals import wilson
from knnstream.evaluation.report import LabelCount, RuleScore
from knnstream.evaluation.result_log import ResultLog
from knnstream.labels import is_within

LABELS_LISTED = 3


def score_rules(log: ResultLog, labels: Mapping[str, str], separator: str) -> list[RuleScore]:
    """`labels` has each rule's label by its name. One that never fired is listed too."""
    decided = defaultdict(list)
    for position, name in log.rules.items():
        decided[name].append(position)
    return [_score(name, label, decided[name], log, separator) for name, label in labels.items()]


def _score(name: str, label: str, fired: list[int], log: ResultLog, separator: str) -> RuleScore:
    scored = [(log.truths[at], log.answers[at].best) for at in fired if log.truths[at]]
    missed = [t for t, _ in scored if not any(is_within(each, label, separator) for each in t)]
    right, model_right = len(scored) - len(missed), sum(best in truth for truth, best in scored)
    hits = {"accuracy": right, "model_accuracy": model_right} if scored else {}
    return RuleScore(
        name=name,
        label=label,
        fired=len(fired),
        scored=len(scored),
        right=right,
        model_right=model_right,
        accuracy=right / len(scored) if scored else None,
        model_accuracy=model_right / len(scored) if scored else None,
        intervals={figure: wilson(count, len(scored)) for figure, count in hits.items()},
        model_said=_commonest(Counter(log.answers[at].best for at in fired)),
        true_when_wrong=_commonest(Counter(truth[0] for truth in missed)),
    )


def _commonest(counts: Counter[str | None]) -> list[LabelCount]:
    return [LabelCount(*each) for each in counts.most_common(LABELS_LISTED)]
