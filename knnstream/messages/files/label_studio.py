"""Label Studio's exports, in which several annotations of a text must come to one answer.

In its full JSON a task has `data`, and `annotations` that each hold a `result`. Its CSV and
JSON-MIN repeat a task for each annotation.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, groupby
from typing import Any

from knnstream.errors import InputError
from knnstream.messages.files.mapping import FieldMapping, plain_name
from knnstream.messages.files.rows import AnyRow, BadRow, FileOptions, Row, SpareRow
from knnstream.messages.values import chosen_labels, is_choice, list_names

JsonObject = dict[str, Any]

# `completions` is the name before version 1. Predictions are a model's, and are never read.
_LISTS = ("annotations", "completions", "predictions")


def as_task(record: JsonObject) -> JsonObject | None:
    """None unless this is a task, or an annotation with its task as cloud storage gets it."""
    if isinstance(record.get("data"), dict):
        return record if any(isinstance(record.get(key), list) for key in _LISTS) else None
    task = record.get("task")
    if isinstance(task, dict) and isinstance(task.get("data"), dict) and "result" in record:
        annotation = {key: value for key, value in record.items() if key != "task"}
        return task | {"annotations": [annotation]}
    return None


class Tasks:
    """Makes flat records of the tasks of one file."""

    def __init__(self, options: FileOptions) -> None:
        self._options = options
        self._controls: set[str] = set()  # the names of those that have given labels
        self._spellings: dict[str, str] = {}  # each control's first, by its plain name

    def flatten(self, task: JsonObject) -> JsonObject:
        """The task with its data's fields, each control's labels by its name, and `label`."""
        data = task["data"]
        # A label among the data was imported with the text, and is not what people chose.
        flat = {key: data[key] for key in data if plain_name(key) not in ("label", "labels")}
        if len(flat) == 1 and not self._options.text_fields:
            flat = {"text": next(iter(flat.values()))}
        try:
            return flat | self._labels(task) | task
        except InputError:
            if not self._options.ignore_labels:
                raise
            return flat | task

    def _labels(self, task: JsonObject) -> JsonObject:
        annotations = [
            each
            for each in _objects(task.get("annotations", task.get("completions")))
            if not (each.get("was_cancelled") or each.get("skipped"))
        ]
        trusted = [each for each in annotations if each.get("ground_truth")] or annotations
        answers = list(map(self._answers, trusted))
        controls = list(dict.fromkeys(name for answer in answers for name in answer))
        if named := set(map(plain_name, self._options.label_fields)):
            controls = [name for name in controls if plain_name(name) in named]
            return {name: _decide(answers, name) for name in controls}
        if controls:
            check_one_question(self._controls.union(controls))
            self._controls.update(controls)
        return {"label": _decide(answers, controls[0]) if controls else []}

    def _answers(self, annotation: JsonObject) -> dict[str, list[str]]:
        answers: dict[str, list[str]] = {}
        for part in _objects(annotation.get("result")):
            if is_choice(part.get("value")):
                labels = chosen_labels(part["value"], self._options.separator) or []
                name = str(part.get("from_name"))
                name = self._spellings.setdefault(plain_name(name), name)
                answers.setdefault(name, []).extend(map(str, labels))
        return answers


def _decide(answers: list[dict[str, list[str]]], control: str) -> list[str]:
    votes = [answer.get(control, []) for answer in answers]
    return votes[majority(votes)]


def _objects(items: Any) -> list[JsonObject]:
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []


def one_row_a_task(rows: Iterator[AnyRow], options: FileOptions) -> Iterator[AnyRow]:
    """Of a task's rows, all but the one that wins the vote become spare. Other files pass."""
    for row in rows:
        if isinstance(row, Row):
            rest = chain([row], rows)
            is_export = FieldMapping(list(row.record), options).annotation_id
            yield from _voted(rest, options) if is_export else rest
            return
        yield row


def _voted(all_rows: Iterator[AnyRow], options: FileOptions) -> Iterator[AnyRow]:
    mapping_of = lru_cache(partial(FieldMapping, options=options))
    questions: set[str] = set()
    for task, group in groupby(all_rows, lambda row: isinstance(row, Row) and row.fields.get("id")):
        if not task:
            yield from group
            continue
        rows = [row for row in group if isinstance(row, Row)]
        for row in rows:
            mapping = mapping_of(tuple(row.record))
            if any(row.record[name] in (None, "") for name, *_ in mapping.annotation_id):
                row.fields.pop("label", None)  # Nobody chose it: it came with the task's data.
                row.fields.pop("labels", None)
            else:
                questions.update(mapping.answers)
        check_one_question(questions)
        try:
            chosen = rows[majority([row.labels for row in rows])]
        except InputError as error:
            yield BadRow(rows[0].where, error.detail, rows[0].record)
            yield from (SpareRow(row.record) for row in rows[1:])
        else:
            yield from (row if row is chosen else SpareRow(row.record) for row in rows)


def majority(answers: Sequence[Sequence[str]]) -> int:
    """The index of an answer that more than half agree with. Empty answers do not vote.

    >>> majority([[], ["物流"], ["售后"], ["售后"]])
    2
    """
    sets = list(map(frozenset, answers))
    votes = Counter(filter(None, sets))
    for answer, count in votes.most_common(1):
        if 2 * count <= votes.total():
            shown = " against ".join(repr(sorted(each))[:60] for each in list(votes)[:3])
            raise InputError(
                f"the annotations disagree, {shown}: settle it in Label Studio",
                "annotators_disagree",
            )
        return sets.index(answer)
    return 0


def check_one_question(names: Iterable[str]) -> None:
    """A project may ask for a topic and for a sentiment. Their answers must not be mixed."""
    if len(listed := sorted(names)) > 1:
        raise InputError(
            f"{list_names(listed)} could each hold the label: name one with --label-field",
            "which_label",
        )
