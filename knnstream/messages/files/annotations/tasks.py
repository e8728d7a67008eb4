"""Label Studio's full JSON: a task has `data`, and `annotations` that each hold a `result`."""

from typing import Any

from knnstream.errors import InputError
from knnstream.messages.files.annotations.choices import chosen_labels, is_choice
from knnstream.messages.files.annotations.votes import check_one_question, majority
from knnstream.messages.files.mapping import plain_name
from knnstream.messages.files.rows import FileOptions

Record = dict[str, Any]

# `completions` is the name before version 1. Predictions are a model's, and are never read.
_LISTS = ("annotations", "completions", "predictions")


def as_task(record: Record) -> Record | None:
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

    def flatten(self, task: Record) -> Record:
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

    def _labels(self, task: Record) -> Record:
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

    def _answers(self, annotation: Record) -> dict[str, list[str]]:
        answers: dict[str, list[str]] = {}
        for part in _objects(annotation.get("result")):
            if is_choice(part.get("value")):
                labels = chosen_labels(part["value"], self._options.separator) or []
                answers.setdefault(str(part.get("from_name")), []).extend(map(str, labels))
        return answers


def _decide(answers: list[dict[str, list[str]]], control: str) -> list[str]:
    votes = [answer.get(control, []) for answer in answers]
    return votes[majority(votes)]


def _objects(items: Any) -> list[Record]:
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []
