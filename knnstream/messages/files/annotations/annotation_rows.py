"""Label Studio's CSV and JSON-MIN repeat a task for each annotation. Make one message of them."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain, groupby

from knnstream.errors import InputError
from knnstream.messages.files.annotations.votes import check_one_question, majority
from knnstream.messages.files.mapping import FieldMapping
from knnstream.messages.files.rows import BadRow, FileOptions, Item, Row, SpareRow


def one_row_a_task(items: Iterator[Item], options: FileOptions) -> Iterator[Item]:
    """The items of any other file pass as they are."""
    for item in items:
        if isinstance(item, Row):
            rest = chain([item], items)
            is_export = FieldMapping(list(item.record), options).annotation_id
            yield from _merged(rest, options) if is_export else rest
            return
        yield item


def _merged(items: Iterator[Item], options: FileOptions) -> Iterator[Item]:
    mapping_of = lru_cache(partial(FieldMapping, options=options))
    questions: set[str] = set()
    for task, group in groupby(items, _task_id):
        if task is None:
            yield from group
            continue
        rows = [row for row in group if isinstance(row, Row)]
        for row in rows:
            mapping = mapping_of(tuple(row.record))
            if any(row.record[name] in (None, "") for name, *_ in mapping.annotation_id):
                row.fields.pop("label", None)  # It came with the task's data.
                row.fields.pop("labels", None)
                continue
            questions.update(mapping.answers)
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
    return item.fields.get("id") if isinstance(item, Row) else None


def _labels(row: Row) -> list[str]:
    return [row.fields["label"]] if "label" in row.fields else row.fields.get("labels", [])
