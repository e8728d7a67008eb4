"""Notice a label that is really several: 物流#投诉 in a file that also has each alone."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from knnstream.errors import InputError
from knnstream.messages.files.rows import AnyRow, Row
from knnstream.messages.label_values import several_or_one

# Not "-", "_" or ".", of which single names are made.
_MARK = re.compile(r" *([^\w\s.\-]+|__+|[\t\n]) *|\s+")


class JoinedLabels:
    """Checks each label against the others: those of the input, and the model's `categories`.

    `all_rows` reads the input from its start. It is called once, at the first label with a mark
    in it. On a pipe it gives nothing, and only the labels so far are known.
    """

    def __init__(
        self,
        separator: str,
        categories: Collection[str],
        all_rows: Callable[[], Iterable[AnyRow]],
    ) -> None:
        self._separator = separator
        self._categories = categories
        self._all_rows: Callable[[], Iterable[AnyRow]] | None = all_rows
        self._seen: set[str] = set()

    def check(self, row: Row) -> None:
        """Raise InputError if the row's label is made of other labels. Lists are not checked."""
        self._see(row)
        label = row.fields.get("label")
        if label and label not in self._categories and (mark := self.joint(label)):
            raise InputError(f"label {several_or_one(label, mark)}")

    def joint(self, label: str) -> str | None:
        """The mark at which the label falls into other labels, if it does."""
        for mark in dict.fromkeys(found[1] or found[0] for found in _MARK.finditer(label[:1000])):
            if mark != self._separator and self._are_labels(label.split(mark)):
                return mark
        return None

    def _are_labels(self, parts: list[str]) -> bool:
        self._read_ahead()
        parent, separator, _ = parts[0].rpartition(self._separator)
        return all(
            self._is_label(part) or self._is_label(parent + separator + part)
            for part in map(str.strip, parts)
        )

    def _is_label(self, label: str) -> bool:
        return label in self._seen or label in self._categories

    def _see(self, row: Row) -> None:
        if label := row.fields.get("label"):
            self._seen.add(label)
        self._seen.update(row.fields.get("labels", ()))

    def _read_ahead(self) -> None:
        if self._all_rows is not None:
            rows, self._all_rows = self._all_rows, None
            with suppress(InputError):  # The reading proper will come to it, and report it.
                for row in rows():
                    if isinstance(row, Row):
                        self._see(row)
