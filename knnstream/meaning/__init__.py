"""Sentence encoders, which turn a text into a vector of its meaning, run with ONNX Runtime."""

import copy
import hashlib
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from knnstream.errors import EncoderError, MissingExtra, needs_extra
from knnstream.meaning.files import (
    POOLINGS,
    SAFETENSORS,
    TOKENIZER,
    choose_network,
    find_folder,
    read_bert_config,
    read_recipe,
    weights_of,
)

# A text is cut to this many characters for each token that the model reads, before it is tokenised.
CHARACTERS_PER_TOKEN = 16
# A call starts a thread for each so many texts, up to the number of cores or MAX_THREADS.
TEXTS_PER_THREAD = 16
MAX_THREADS = 8

_INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
# What exports call a text's own vector: sentence_embedding, text_embeds, dense_vecs.
_SENTENCE_VECTOR = re.compile("(?!.*token).*(embed|sentence|vec)", re.IGNORECASE)
_loading = threading.Lock()
_loaded: dict[tuple[str, str | None], "Encoder"] = {}
_on_encoded: ContextVar[Callable[[], object]] = ContextVar("on_encoded", default=lambda: None)


class Encoder:
    """Turns texts into vectors that are close when the texts mean the same. Thread-safe.

    `identity` is a hash of all that decides the vectors, and `dimensions` is their length.
    A `prompt` goes before each text, in place of the model's default one.
    """

    def __init__(self, name: str, prompt: str | None = None) -> None:
        _import_libraries(name)
        self.name = name
        folder = find_folder(name)
        network = folder / choose_network(name, folder)
        tokenizer = folder / TOKENIZER
        if not tokenizer.exists() and network.with_name(TOKENIZER).exists():
            tokenizer = network.with_name(TOKENIZER)
        # The cache's files are links, and only deleting what they lead to brings a new download.
        with _failing_as(name, f"{network.resolve()} is damaged"):
            self._session = _open_session(network)
        outputs = self._session.get_outputs()
        own = [each for each in outputs if _is_sentence_vector(each)]
        with _failing_as(name, "its settings cannot be used"):
            self._recipe = read_recipe(folder, tokenizer.parent, prompt, pools_itself=bool(own))
        with _failing_as(name, f"{tokenizer.resolve()} is missing or damaged"):
            self._tokenizer = _open_tokenizer(tokenizer, self._recipe.max_tokens)
            self._file_hashes = b"".join(map(_file_hash, [*weights_of(network), tokenizer]))
        with _failing_as(name, f"{network} is no sentence encoder for this tokenizer"):
            self._inputs = {each.name: _INTEGERS[each.type] for each in self._session.get_inputs()}
            # Not BERT's pooler_output, which is trained for another task.
            token_vectors = [each for each in outputs if len(each.shape) == 3]
            self._use_output([*own, *token_vectors, *outputs][0].name)

    @cached_property
    def of_first_output(self) -> "Encoder":
        """The encoder as version 0.2.0 ran it, for the vectors that it stored."""
        encoder = copy.copy(self)
        with _failing_as(self.name, "its first output is no vector"):
            encoder._use_output(self._session.get_outputs()[0].name)
        return encoder

    def _use_output(self, output: str) -> None:
        self._output = output
        self.dimensions = len(self._encode_one("a first text"))
        choice = "" if output == self._session.get_outputs()[0].name else output
        described = msgspec.json.encode(self._recipe) + self._file_hashes + choice.encode()
        self.identity = hashlib.sha256(described).hexdigest()[:16]

    def encode(self, texts: Sequence[str]) -> list[bytes]:
        """For each text `dimensions` int8 values, scaled so that the largest is 127 or -127."""
        threads = min(len(texts) // TEXTS_PER_THREAD, encoding_threads())
        vectors = []
        pool = ThreadPoolExecutor(max(threads, 1), "encoder")
        try:
            with _failing_as(self.name, "it failed on a text"):
                for vector in (pool.map if threads > 1 else map)(self._encode_one, texts):
                    vectors.append(vector)
                    _on_encoded.get()()
        finally:
            pool.shutdown(cancel_futures=True)
        return vectors

    def _encode_one(self, text: str) -> bytes:
        # Never in a batch: a quantised model scales its activations by the batch's range, so a
        # text's vector would depend on its neighbours.
        tokens = self._tokenizer.encode(self._prepare(text))
        if not tokens.ids:
            return bytes(self.dimensions)
        given = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
            "position_ids": range(len(tokens)),
        }
        feed = {name: np.array([given[name]], kind) for name, kind in self._inputs.items()}
        (output,) = self._session.run([self._output], feed)[0]
        # Some graphs do their own pooling.
        vector = POOLINGS[self._recipe.pooling](output) if output.ndim == 2 else output
        largest = np.abs(vector).max()
        if not np.isfinite(largest):
            raise ValueError("its vector is not a number")
        return bytes(np.rint(vector / (largest or 1) * 127).astype(np.int8).data)

    def _prepare(self, text: str) -> str:
        recipe = self._recipe
        text = recipe.prompt + text.strip()[: recipe.max_tokens * CHARACTERS_PER_TOKEN]
        # The tokenizer refuses half a surrogate pair, which JSON can hold.
        text = text.encode(errors="ignore").decode()
        return text.lower() if recipe.lower_case else text


def load_encoder(name: str, prompt: str | None = None, fresh: bool = False) -> Encoder:
    """The encoder in a folder or on the Hugging Face hub.

    It is loaded once in a process, and again if `fresh`, for when its files have been replaced.
    """
    key = name, prompt
    if fresh or key not in _loaded:  # One that is there does not wait for another's download.
        with _loading:
            if fresh or key not in _loaded:
                _loaded[key] = Encoder(name, prompt)
    return _loaded[key]


def encoding_threads() -> int:
    """The most threads that one call uses."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


@contextmanager
def watching_encoding(note: Callable[[], object]) -> Iterator[None]:
    """Calls `note` after each text that this thread has encoded within the block."""
    token = _on_encoded.set(note)
    try:
        yield
    finally:
        _on_encoded.reset(token)


def _import_libraries(name: str) -> None:
    # Both report their use to their makers, unless told otherwise before they are imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        with needs_extra("meaning", "it"):
            import huggingface_hub  # noqa: F401
            import onnx  # noqa: F401
            import onnxruntime  # noqa: F401
            import safetensors  # noqa: F401
            import tokenizers  # noqa: F401
    except MissingExtra as error:
        raise EncoderError(name, str(error)) from None


def _open_tokenizer(file: Path, max_tokens: int) -> Any:
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(file)
    tokenizer.padding = None
    tokenizer.truncation = Truncation(max_tokens)
    return tokenizer.compile()


def _open_session(network: Path) -> Any:
    import onnxruntime

    graph: Path | bytes = network
    if network.name == SAFETENSORS and (config := read_bert_config(network.parent)):
        from knnstream.meaning.bert import build_graph

        graph = build_graph(network, config)
    options = onnxruntime.SessionOptions()
    # A text runs on its caller's thread alone, so no pool spins while there is nothing to do.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # failures are raised, and need not be printed too
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    session._model_bytes = None  # a second copy of the weights, kept only for changing providers
    return session


def _is_sentence_vector(output: Any) -> bool:
    return len(output.shape) != 3 and bool(_SENTENCE_VECTOR.match(output.name))


def _file_hash(file: Path) -> bytes:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()


@contextmanager
def _failing_as(name: str, problem: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise EncoderError(name, problem, error) from None
