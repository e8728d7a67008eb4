"""Gives texts the sentence vectors of a state's encoder, and puts those into events.

Encoders compute slightly different vectors on different processors. So whoever writes an event
encodes its text, once, and all replicas learn from those very bytes.
"""

import hashlib
import logging
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import ContextVar

from msgspec.structs import replace

from knnstream.errors import EncoderError
from knnstream.events import FIRST, Adopt, Document, EncoderRecord, Event, Learn, Relabel, Vectors
from knnstream.meaning import Encoder, load_encoder
from knnstream.model.descriptions import described
from knnstream.model.pauses import Pause, pause
from knnstream.settings import ModelSettings
from knnstream.side_fields import own_title
from knnstream.text.cleaning import clean

log = logging.getLogger("knnstream")

_REMEMBERED = 4096  # Texts. A labelled message is tagged too, and messages repeat.
_BULK = 256  # Vectors to an event.
_OWED_A_POLL = 32  # Examples that are encoded between two batches.
_RETRY_SECONDS = 2

Text = Document | Learn | Relabel
Key = tuple[str, str | None, str]  # An encoder's name, prompt and identity.


class Encoding:
    """The encoder that a state names. It is loaded when the first text needs it.

    A vector starts with its encoder's identity, so that it is never taken for another's.
    """

    def __init__(self, settings: ModelSettings, record: EncoderRecord) -> None:
        self.record = record
        self._name, self._prompt = settings.encoder or "", settings.encoder_prompt
        self.key = self._name, self._prompt, record.identity
        self._prefix = record.identity.encode()
        self._in_use: Encoder | None = None
        self._recent: OrderedDict[bytes, bytes] = OrderedDict()

    @classmethod
    def for_settings(cls, settings: ModelSettings, before: "Encoding | None" = None) -> "Encoding":
        """Load the encoder of these settings: the one in use, or else whichever that is now."""
        if not settings.encoder:
            return cls(settings, EncoderRecord())
        wanted = settings.encoder, settings.encoder_prompt
        in_use = before._in_use if before and before.key[:2] == wanted else None
        encoder = in_use or load_encoder(*wanted)
        record = EncoderRecord(encoder.identity, encoder.dimensions, {})
        encoding = cls(settings, record)
        known = before.record.descriptions if before else {}
        questions = map(settings.of, (FIRST, *settings.questions))
        for text in (text for each in questions for text in described(each).values()):
            vector = known.get(text, b"")
            is_known = encoding.is_own(vector)
            record.descriptions[text] = vector if is_known else encoding._encode([text])[0]
        return encoding

    def __bool__(self) -> bool:
        return bool(self._prefix)

    def is_own(self, vector: bytes) -> bool:
        size = len(self._prefix) + self.record.dimensions
        return len(vector) == size and vector.startswith(self._prefix)

    @property
    def is_loading(self) -> bool:
        """Whether this thread is to do without the encoder for now, rather than wait for it."""
        loader = background_loader.get()
        return loader is not None and loader.key != self.key

    def load(self) -> Encoder:
        """Raises EncoderError unless this very model is to be had."""
        if (loader := background_loader.get()) and loader.error:
            raise loader.error.with_traceback(None)
        for fresh in (False, True):  # Its files may have been replaced since they were loaded.
            encoder = load_encoder(self._name, self._prompt, fresh)
            if encoder.identity != self.record.identity:
                encoder = encoder.of_first_output
            if encoder.identity == self.record.identity:
                self._in_use = encoder
                return encoder
        raise EncoderError(
            self._name,
            "it is not the model that encoded this state's examples. Put that one back, or "
            "change to this one with `knnstream state configure`",
        )

    def vectors(self, texts: Sequence[Text], while_encoding: Pause = nullcontext) -> list[bytes]:
        wordings = [f"{clean(own_title(each.title))}\n{clean(each.text)}".strip() for each in texts]
        keys = [hashlib.sha1(each.encode(errors="replace")).digest() for each in wordings]
        recent = self._recent
        found = {key: recent[key] for key in keys if key in recent}
        if new := {key: each for key, each in zip(keys, wordings, strict=True) if key not in found}:
            with while_encoding():
                found.update(zip(new, self._encode(list(new.values())), strict=True))
            recent.update(found)
        vectors = [found[key] for key in keys]
        while len(recent) > _REMEMBERED:
            recent.popitem(last=False)
        return vectors

    def with_vectors(self, events: Sequence[Event], stored: Mapping[str, Learn]) -> list[Event]:
        """The events, each with the vectors of the texts that it teaches."""
        if not self:
            return list(events)
        taught = [text for event in events for text in _texts(event)]
        if self._put_off(taught):
            return list(events)
        known = [self._known_vector(text, stored.get(text.id)) for text in taught]
        unknown = [text for text, vector in zip(taught, known, strict=True) if not vector]
        new = iter(self.vectors(unknown, pause))
        vectors = (vector or next(new) for vector in known)

        def completed(event: Event) -> Event:
            if isinstance(event, Adopt):
                return replace(event, vectors=tuple(next(vectors) for _ in event.members))
            return replace(event, vector=next(vectors)) if _texts(event) else event

        return list(map(completed, events))

    def fill_in(self, examples: Sequence[Learn]) -> Iterator[Vectors]:
        """Encode stored examples, a few to an event."""
        if self._put_off(examples):
            return
        for start in range(0, len(examples), _BULK):
            some = examples[start : start + _BULK]
            pairs = zip(some, self.vectors(some, pause), strict=True)
            yield Vectors({each.id: (text_checksum(each), vector) for each, vector in pairs})

    def _put_off(self, texts: Sequence[Text]) -> bool:
        """While the encoder loads, note these as yet to be encoded, and return True."""
        if self.is_loading and (loader := background_loader.get()):
            loader.owed += [each.id for each in texts]
        return self.is_loading

    def _known_vector(self, text: Text, stored: Learn | None) -> bytes:
        is_stored = stored and (stored.title, stored.text) == (text.title, text.text)
        vector = stored.vector if stored and is_stored else getattr(text, "vector", b"")
        return vector if self.is_own(vector) else b""

    def _encode(self, wordings: Sequence[str]) -> list[bytes]:
        return [self._prefix + values for values in self.load().encode(wordings)]


class BackgroundLoader:
    """Loads a live state's new encoder on a thread, while the process answers from the words.

    It takes effect in the threads whose `background_loader` it is, and only by `poll`, so that
    nothing changes within a batch.
    """

    def __init__(self, loaded: Encoding, examples: Mapping[str, Learn]) -> None:
        self.key = loaded.key  # Of the encoder whose loading has ended, well or with an `error`.
        self.error: EncoderError | None = None
        # The ids without a vector: those taught meanwhile, or while an earlier process loaded.
        self.owed = [id for id, example in examples.items() if not example.vector] if loaded else []
        # The process waits for this thread at its end. ONNX Runtime aborts if it is cut off.
        self._thread = ThreadPoolExecutor(1, "loader", background_loader.set, (None,))
        self._attempt: Future[tuple[Key, EncoderError | None]] | None = None

    def poll(self, encoding: Encoding) -> list[str]:
        """Return some of the ids that can now be encoded. Raises EncoderError while it fails."""
        if self._attempt and self._attempt.done():
            (self.key, self.error), self._attempt = self._attempt.result(), None
            if not self.error:
                log.info("the encoder is loaded")
        if encoding and not self._attempt and (self.key != encoding.key or self.error):
            self._attempt = self._thread.submit(self._load, encoding)
        if self.key != encoding.key:
            return []
        if self.error:
            raise self.error.with_traceback(None)
        due, self.owed = self.owed[:_OWED_A_POLL], self.owed[_OWED_A_POLL:]
        return due

    def _load(self, encoding: Encoding) -> tuple[Key, EncoderError | None]:
        time.sleep(_RETRY_SECONDS if self.key == encoding.key else 0)
        try:
            encoding.load()
        except EncoderError as error:
            return encoding.key, error
        return encoding.key, None


background_loader: ContextVar[BackgroundLoader | None] = ContextVar("loader", default=None)


def text_checksum(example: Learn) -> bytes:
    return hashlib.sha1(f"{example.title}\0{example.text}".encode()).digest()[:8]


def _texts(event: Event) -> Sequence[Text]:
    if isinstance(event, Adopt):
        return event.members
    return [event] if isinstance(event, Learn | Relabel) and (event.text or event.title) else ()
