"""Sends a new result when a person or the teacher changes a message's answer, or that is undone.

Nothing waits in a queue, so no crash can lose a revision and no forget can miss one. The id log
notes the answers that were sent for each message, and a revision is due for as long as the
message's example says otherwise. The daemon that has the message's partition sends it, and notes
that once Kafka has acknowledged it. A daemon that gets other partitions checks every example.

Each question has notes of its own. A revision answers them all, and is noted for all.
"""

import time
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from enum import IntEnum
from itertools import chain, islice
from typing import Any

from kafka import TopicPartition
from msgspec import Struct, msgpack
from msgspec.structs import replace

from knnstream.errors import TryLater
from knnstream.events import Document, Learn, labels_by_question
from knnstream.messages.fields import encode_output
from knnstream.messages.message import BadMessage, Message
from knnstream.model.model import Model
from knnstream.model.reused_ids import displaced_from, is_edit
from knnstream.results import Answer, RecordSource, Result
from knnstream.state.replica import Replica
from knnstream.teacher import answerer, revised
from knnstream_daemon.config.schema import Config
from knnstream_daemon.corrections.sightings import ConsumedTopics, NotYet, part_name
from knnstream_daemon.kafka.producing.producer import Producer
from knnstream_daemon.kafka.producing.records import reply
from knnstream_daemon.monitoring.metrics import Metrics
from knnstream_daemon.service.routing import Router
from knnstream_daemon.service.teacher import Waiting
from knnstream_daemon.stores.recent import IdLog, Seen, Sighting

POLL_SECONDS = 0.02  # After this long, the rest is left for the next poll.
_CHECKED_AT_ONCE = 2000
_READ_AHEAD = 100  # Records.
_UNDO_SECONDS = 2.0  # An undo goes in steps. After this long without one, it counts as over.
_SAME_ID_RECORDS = 3  # Of the messages with one id, only the latest are compared with its example.

Place = tuple[int, int]  # A record's partition, by its number in the id log, and its offset.
Tagged = tuple[Any, Message, Result]  # With the message's record.


class Note(IntEnum):
    """The id log has a message's notes as sightings, whose time is this and a checksum."""

    SENT = 0  # An answer that readers may have.
    DELIVERED = 1  # The answer that has replaced all earlier ones.
    LABELLED = 2  # The label that the message came with.
    SETTLED = 3  # A label that needs no revision, or no other.


# A SETTLED note has the checksum of a label's origin, or else one of these.
_BY_NO_CATEGORY, _BY_UNDO = 0, 1


class Told(Struct):
    """What the notes say of one record."""

    answers: set[int] = set()
    came_labelled: bool = False
    was_revised: bool = False
    settled: int | None = None


class Reviser:
    """Call `note` before a batch's results are produced, and `poll` between batches.

    It is also the teacher's inbox for messages from Kafka.
    """

    name = "topic"

    def __init__(
        self,
        config: Config,
        replica: Replica,
        ids: IdLog,
        topics: ConsumedTopics,
        producer: Producer,
        metrics: Metrics,
    ) -> None:
        self._config, self._replica, self._log, self._topics = config, replica, ids, topics
        self._producer, self._metrics = producer, metrics
        self._unchecked: dict[str, dict[str, None]] = {}  # The ids of each question's examples.
        self._under_way: set[str] = set()  # The ids of the messages whose revisions are.
        self._notes: list[Seen] = []  # Those that the log does not have yet.
        self._owned: set[int] = set()
        self._records: dict[int, dict[int, Any]] = {}  # The last read of each partition, by offset.

    def note(self, tagged: Sequence[Tagged]) -> None:
        if not self._config.revised_topics:
            return
        router, notes = self._router(), []
        numbers: dict[int, int] = {}
        checksums: dict[tuple[object, ...], int] = {}
        for record, message, result in tagged:
            if (source := numbers.get(record.partition)) is None:
                partition = TopicPartition(record.topic, record.partition)
                source = numbers[record.partition] = self._topics.number(partition)
            given = labels_by_question(message.teaching)
            for question, answer in result.by_question().items():
                kind = Note.SENT
                if question in given:
                    kind, answer = Note.LABELLED, revised("", given[question], "person", 0)
                key = (question, answer.status, *answer.labels, *router.routed(question, answer))
                if (checksum := checksums.get(key)) is None:
                    checksum = checksums[key] = _checksum(question, answer, router)
                notes.append(_note(result.id, question, (source, record.offset), kind, checksum))
        self._log.append(notes)

    def poll(self, partitions: Collection[TopicPartition]) -> None:
        """`partitions` are those that this daemon reads."""
        self._write_notes()
        if not self._config.revised_topics:
            return
        owned = {self._topics.number(p) for p in partitions if p.topic == self._topics.input}
        if owned != self._owned:
            self._unchecked, self._owned = {}, owned
        for question, model in self._replica.model.by_question.items():
            unchecked = self._unchecked.get(question)
            if unchecked is None or unchecked is not model.taxonomy.changed:
                unchecked = dict.fromkeys(chain(model.undone, model.examples))
                self._unchecked[question] = model.taxonomy.changed = unchecked
            if unchecked:
                self._check_some(model, unchecked)

    def _check_some(self, model: Model, unchecked: dict[str, None]) -> None:
        ids = list(islice(reversed(unchecked), _CHECKED_AT_ONCE))  # The newest labels first.
        told, router = self._told({_message_id(id) for id in ids}, model.question), self._router()
        deadline = time.monotonic() + POLL_SECONDS
        for id in sorted(ids, key=lambda id: max(told.get(_message_id(id), ()), default=())):
            if _message_id(id) in self._under_way:
                continue
            with suppress(NotYet):
                if found := told.get(_message_id(id)):
                    if id in model.undone and not model.was_forgotten(_message_id(id)):
                        self._check_undone(model, _message_id(id), found, router)
                    if example := model.examples.get(id):
                        self._check(model, example, found, router)
                del unchecked[id]
            if time.monotonic() > deadline:
                break
        self._write_notes()

    def start_over(self) -> None:
        """Call it when the producer has given up its records."""
        self._under_way.clear()
        self._owned = set()

    def close(self) -> None:
        """Call it once the producer has finished."""
        with suppress(TryLater):  # Another daemon then repeats the revisions.
            self._write_notes()

    def document(self, waiting: Waiting) -> Document | None:
        try:
            found = (place := self._place(waiting)) and self._read(place, waiting.id)
        except NotYet:
            raise TryLater("the partition of a waiting message has no leader") from None
        return found[1].document if found else None

    def take_back(self, messages: Sequence[Waiting], question: str) -> bool:
        if not self._config.revised_topics:
            return True
        self._write_notes()
        model, router, is_done = self._replica.model.of(question), self._router(), True
        told = self._told({each.id for each in messages}, question)
        for each in messages:
            place, result = self._place(each), revised(each.id, (), "teacher", 0)
            state = place and told.get(each.id, {}).get(place)
            if not (place and state) or each.id in model.examples or model.was_forgotten(each.id):
                continue
            if each.id in self._under_way:
                is_done = False
            elif state.answers != {_checksum(question, result, router)} and self.document(each):
                is_done &= not self._send(place, question, result, router, _BY_NO_CATEGORY)
        return is_done

    def _check(self, model: Model, example: Learn, told: dict[Place, Told], router: Router) -> None:
        """Raises NotYet."""
        if (by := answerer(example.origin)) is None:
            return
        # A message that brought its label needs no revision for it, unless it corrects another.
        places = [place for place, each in told.items() if not each.came_labelled] or [*told][:1]
        places = places[::-1][:_SAME_ID_RECORDS]
        id, decision = _message_id(example.id), zlib.crc32(msgpack.encode(example.origin))
        if all(place[0] not in self._owned for place in places):
            return
        if any(told[place].settled == decision for place in places):
            return  # A rename, a merge or other routes since then change no answer.
        question, result = model.question, revised(id, example.labels, by, 0)
        answer = {_checksum(question, result, router)}
        meant = None
        if any(told[place].answers != answer for place in places):
            meant = next((place for place in places if self._has_text(place, id, example)), None)
        if meant and meant[0] not in self._owned:
            return
        if not (
            meant
            and told[meant].answers != answer
            and self._send(meant, question, result, router, decision)
        ):
            self._notes.append(_note(id, question, meant or places[0], Note.SETTLED, decision))

    def _check_undone(self, model: Model, id: str, told: dict[Place, Told], router: Router) -> None:
        """Where no label stands any more, the model's answer follows a revision. Raises NotYet."""
        examples = filter(None, map(model.examples.get, [id, *model.taxonomy.displaced(id)]))
        standing = [each for each in examples if answerer(each.origin.given or each.origin)]
        for place, state in [*told.items()][-_SAME_ID_RECORDS:]:
            is_due = state.was_revised and state.settled not in (_BY_NO_CATEGORY, _BY_UNDO)
            if not is_due or place[0] not in self._owned:
                continue
            if time.monotonic() < self._replica.undone_at + _UNDO_SECONDS:
                raise NotYet  # The model may still have other labels that are being taken back.
            found = self._read(place, id)
            text = found[1].document if found else None
            if text and not any(is_edit(text, each) for each in standing):
                result = self._replica.model.tag([text])[0].of(model.question)
                if state.answers == {_checksum(model.question, result, router)}:
                    self._notes.append(_note(id, model.question, place, Note.SETTLED, _BY_UNDO))
                else:
                    self._send(place, model.question, result, router, _BY_UNDO)

    def _has_text(self, place: Place, id: str, example: Learn) -> bool:
        """Another producer, or a file, may have used the id for another text."""
        found = self._read(place, id)
        return bool(found and found[1].document and is_edit(found[1].document, example))

    def _send(self, place: Place, question: str, new: Result, router: Router, settles: int) -> bool:
        """Send a result with this new answer to one question. False if there is none to send."""
        if (found := self._read(place, id := new.id)) is None:
            return False
        record, message = found
        result = self._whole(place, message, question, new, router)
        checksums = {name: _checksum(name, x, router) for name, x in result.by_question().items()}
        result.source = RecordSource(record.topic, record.partition, record.offset, message.row)
        try:
            value = encode_output(result, message, self._config.messages.result_field)
        except BadMessage:  # messages.result_field has been changed to a field that it has.
            return False

        def on_delivered(_: float) -> None:
            self._notes += [
                _note(id, name, place, Note.DELIVERED, x) for name, x in checksums.items()
            ]
            self._notes.append(_note(id, question, place, Note.SETTLED, settles))
            self._under_way.discard(id)
            self._metrics.revisions[new.answered_by or "model"].inc()

        self._log.append([_note(id, name, place, Note.SENT, x) for name, x in checksums.items()])
        topics = router.revision_topics(result)
        self._producer.send([reply(topic, record, value, id) for topic in topics], on_delivered)
        self._under_way.add(id)
        return True

    def _whole(
        self, place: Place, message: Message, question: str, new: Result, router: Router
    ) -> Result:
        """Another question gets the answer of a person or the teacher, or else the model's now."""
        model, document = self._replica.model, message.document
        assert document
        result = model.tag([document])[0].having(question, new) if model.questions else new
        for name, own in model.by_question.items():
            if name == question:
                continue
            example, none = own.examples.get(document.id), revised(document.id, (), "teacher", 0)
            told = self._told([document.id], name).get(document.id, {}).get(place, Told())
            if example and is_edit(document, example) and (by := answerer(example.origin)):
                result = result.having(name, revised(document.id, example.labels, by, 0))
            elif told.answers == {_checksum(name, none, router)}:
                result = result.having(name, none)
        return replace(result, model_version=model.version)

    def _told(self, ids: Collection[str], question: str) -> dict[str, dict[Place, Told]]:
        """The records of each id that has any, oldest first."""
        self._log.catch_up()
        names = {part_name(id, "answer" + question): id for id in ids}
        found = self._log.find(names, self._log.held)
        return {names[name]: _summed_up(notes) for name, notes in found.items()}

    def _read(self, place: Place, id: str) -> tuple[Any, Message] | None:
        """The message and its record, unless that has expired. Raises NotYet."""
        source, offset = place
        if (partition := self._topics.partition(source)) is None:
            return None
        if offset not in self._records.get(source, ()):
            if partition in self._topics.leaderless:
                raise NotYet
            ahead = range(offset, offset + _READ_AHEAD)
            records = self._topics.reader.read(partition, ahead, _READ_AHEAD)
            self._records[source] = {record.offset: record for record in records}
        wanted = [found] if (found := self._records[source].get(offset)) else []
        for record, message in reversed(self._topics.parse(partition, wanted)):
            if isinstance(message, Message) and message.document and message.document.id == id:
                return record, message
        return None

    def _place(self, waiting: Waiting) -> Place | None:
        topics = self._topics
        partitions = (each for each in topics.partitions if topics.key(each) == waiting.partition)
        return next(((topics.number(each), waiting.offset) for each in partitions), None)

    def _router(self) -> Router:
        return Router(self._config.kafka.topics, self._replica.model)

    def _write_notes(self) -> None:
        self._log.append(self._notes)
        self._notes = []


def _message_id(example_id: str) -> str:
    return displaced_from(example_id) or example_id


def _checksum(question: str, answer: Result | Answer, router: Router) -> int:
    """The same labels are another answer if their confidence takes other routes."""
    facts = answer.status, sorted(answer.labels), router.routed(question, answer)
    return zlib.crc32(msgpack.encode(facts))


def _note(id: str, question: str, place: Place, kind: Note, checksum: int) -> Seen:
    return part_name(id, "answer" + question), *place, checksum << 2 | kind, False


def _summed_up(notes: Sequence[Sighting]) -> dict[Place, Told]:
    records: dict[Place, Told] = {}
    for note in notes:
        told = records.setdefault((note.source, note.offset), Told())
        checksum, kind = divmod(note.time, 4)
        if kind == Note.SETTLED:
            told.settled = checksum
        elif kind == Note.DELIVERED:
            told.answers, told.was_revised = {checksum}, True
        else:
            told.answers.add(checksum)
            told.was_revised |= len(told.answers) > 1  # Its delivery may not have been noted.
            told.came_labelled |= kind == Note.LABELLED
    return records
