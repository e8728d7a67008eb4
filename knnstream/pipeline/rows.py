"""What a table's row teaches, given what the model holds.

A change stream repeats a row's label with every update and every snapshot, often does not say
what the row held before, and may leave out its id or a long text. So the row is compared with its
example, and completed from it.
"""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from knnstream.events import Forget, Labelling, Learn, Teaching
from knnstream.messages.message import TableRow, withdrawal

if TYPE_CHECKING:
    from knnstream.model.model import Model


def example_of_row(model: "Model", row: TableRow) -> Learn | None:
    """The key comes first, since the id's column may have changed."""
    name = row.earlier_name or row.key
    return model.examples.get(model.taxonomy.by_row_key.get(name, row.earlier_name or row.id))


def news_of_row(model: "Model", row: TableRow, event: Teaching | None) -> Teaching | None:
    """The event that makes the row's example agree with the row, or None if it does."""
    example = example_of_row(model, row)
    if example and not (isinstance(event, Labelling) or row.earlier_name):
        # Keys are in different partitions, so a row can be read after one that took over its id.
        is_same_table = example.row_key.partition(":")[0] == row.key.partition(":")[0]
        if is_same_table and example.row_key != row.key:
            return None
    if isinstance(event, Forget):
        event = replace(event, id=example.id) if example else event
        return event if row.is_news or model.holds(event.id) else None
    if example is None and row.id in model.forgotten.barred_rows and not row.is_news:
        return None
    if event is not None and (news := _news_of_label(model, row, event, example)):
        return news
    if example is None:
        return None
    if row.earlier_name:  # The insert under the new key may lack the text, so the example moves.
        if example_of_row(model, TableRow(row.id, row.key)) not in (None, example):
            return withdrawal(example.id)
        return _moved(example, row.id or example.id, row.key)
    # A label that came another way was never in the row, so is not missing from it.
    if event is None and row.gives_label and example.from_row:
        return withdrawal(example.id)
    is_named_so = example.id == row.id and row.key in ("", example.row_key)
    return None if is_named_so else _moved(example, row.id, row.key)


def _moved(example: Learn, id: str, row_key: str) -> Learn:
    """The label keeps its author and time, though the move itself happens now."""
    origin = replace(example.origin, is_delayed=False, token="")
    return replace(example, id=id, row_key=row_key, origin=origin)


def _news_of_label(
    model: "Model", row: TableRow, event: Labelling, example: Learn | None
) -> Labelling | None:
    # A row's own example has had every change of its columns, so it is the best to complete it.
    earlier, sent_at = example, 0
    if isinstance(event, Learn):
        earlier, sent_at = example if example and example.from_row else event, event.sent_at
    elif example is None and model.is_clustered(row.id):
        member = model.clustered_text(row.id)
        earlier = Learn(member.id, member.text, (), member.title)
    if earlier is None:
        return event
    taught = row.example(event, sent_at, earlier)
    labels, overruled = set(map(model.resolve, event.labels)), model.overruled.get(event.id, ())
    if example and (example.text, example.title) == (taught.text, taught.title):
        # A row goes on repeating its label after that has been corrected another way.
        is_repeat = not row.is_news and labels == set(map(model.resolve, overruled))
        # If it has come to agree with the correction, its old label must be news again.
        if is_repeat or (labels == set(example.labels) and not overruled):
            return None
    return taught
