"""Which example and which label each number in the engine's arrays stands for."""

from msgspec import Struct, msgpack

from knnstream.events import Learn


class SavedSlots(Struct):
    ids: list[str] = []
    labels: list[str] = []
    older_copies: dict[int, dict[str, int]] = {}
    shortened: dict[str, str] = {}  # By id, the texts as they were learned: see parts.py.
    descriptions: dict[str, Learn] = {}  # The examples that stand for descriptions, by id.


class Slots:
    """Of the examples with the same words, only the latest has a slot.

    The others wait under the signature of those words, each with the time it was taught, and the
    latest of them comes back when the one in front is forgotten.
    """

    def __init__(self, saved: bytes | None = None) -> None:
        self._saved = SavedSlots() if saved is None else msgpack.decode(saved, type=SavedSlots)
        self.ids, self.labels = self._saved.ids, self._saved.labels  # Empty where free.
        self.older_copies, self.shortened = self._saved.older_copies, self._saved.shortened
        self.descriptions = self._saved.descriptions
        self.slot_of = {id: slot for slot, id in enumerate(self.ids) if id}
        self.number_of = {label: number for number, label in enumerate(self.labels) if label}
        self.waiting = {id: key for key, copies in self.older_copies.items() for id in copies}

    def save(self) -> bytes:
        return msgpack.encode(self._saved)

    def occupy(self, slot: int, id: str, signature: int, displaced_at: int) -> None:
        if slot == len(self.ids):
            self.ids.append("")
        if older := self.ids[slot]:
            del self.slot_of[older]
            self.older_copies.setdefault(signature, {})[older] = displaced_at
            self.waiting[older] = signature
        self.ids[slot], self.slot_of[id] = id, slot

    def vacate(self, id: str) -> int:
        slot = self.slot_of.pop(id)
        self.ids[slot] = ""
        return slot

    def stop_waiting(self, id: str) -> int:
        """Drop an older copy, and return when it was taught."""
        signature = self.waiting.pop(id)
        taught_at = self.older_copies[signature].pop(id)
        if not self.older_copies[signature]:
            del self.older_copies[signature]
        return taught_at

    def name(self, number: int, label: str) -> None:
        """Give a category a label, which no other then has."""
        if number == len(self.labels):
            self.labels.append("")
        if label in self.number_of:
            self.labels[self.number_of[label]] = ""
        self.number_of.pop(self.labels[number], None)
        self.labels[number], self.number_of[label] = label, number
