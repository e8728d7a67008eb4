"""Label Studio's CSV and JSON-MIN repeat a task for each annotation. Make one message of them."""

from collections.abc import Iterator
from itertools import chain, groupby

from knnstream.errors import InputError
from knnstream.messages.files.annotations.votes import check_one_question, majority
from knnstream.messages.files.rows import BadRow, FileOptions, Item, Row, SpareRow
from knnstream.messages.files.tool_columns import answer_columns, is_label_studio


def one_row_a_task(items: Iterator[Item], options: FileOptions) -> Iterator[Item]:
    """The items of any other file pass as they are."""
    for item in items:
        if isinstance(item, Row):
            rest = chain([item], items)
            yield from _merged(rest, options) if is_label_studio(list(item.record)) else rest
            return
        yield item


def _merged(items: Iterator[Item], options: FileOptions) -> Iterator[Item]:
    questions: set[str] = set()
    for task, group in groupby(items, _task_id):
        if task is None:
            yield from group
            continue
        rows = [row for row in group if isinstance(row, Row)]
        for row in rows:
            if row.record["annotation_id"] in (None, ""):  # Any label came with the task's data.
                row.fields.pop("label", None)
                row.fields.pop("labels", None)
            elif not options.label_fields:
                questions.update(_questions(row, options))
                try:
                    check_one_question(questions)
                except InputError as error:
                    raise InputError(f"{row.where}: {error}") from None
        try:
            chosen = rows[majority(list(map(_labels, rows)))]
        except InputError as error:
            yield BadRow(rows[0].where, str(error), rows[0].record)
            yield from (SpareRow(row.record) for row in rows[1:])
        else:
            yield from (row if row is chosen else SpareRow(row.record) for row in rows)


def _task_id(item: Item) -> str | None:
    is_annotation = isinstance(item, Row) and is_label_studio(list(item.record))
    return item.fields.get("id") if isinstance(item, Row) and is_annotation else None


def _questions(row: Row, options: FileOptions) -> list[str]:
    """The column that the row's label was read from, or else all that could hold one."""
    usual = any(name in row.record for name in (options.names.label, "label", "labels"))
    if usual or _labels(row):
        return [row.used[-1][0]]
    return answer_columns(list(row.record), [name for name, *_ in row.used])


def _labels(row: Row) -> list[str]:
    return [row.fields["label"]] if "label" in row.fields else row.fields.get("labels", [])
