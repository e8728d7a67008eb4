"""A sentence encoder, run with ONNX Runtime."""

import hashlib
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from knnstream.errors import EncoderError, MissingExtra, needs_extra
from knnstream.meaning.files import SAFETENSORS, TOKENIZER, choose_network, find_folder, weights_of
from knnstream.meaning.progress import on_encoded
from knnstream.meaning.recipe import POOLINGS, Recipe, read_bert_config, read_recipe

# A text is cut to this many characters for each token that the model reads, before it is tokenised.
CHARACTERS_PER_TOKEN = 16
# A call starts a thread for each so many texts, up to the number of cores or MAX_THREADS.
TEXTS_PER_THREAD = 16
MAX_THREADS = 8

_INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
_loading = threading.Lock()
_loaded: dict[str, "Encoder"] = {}


class Encoder:
    """Turns texts into vectors that are close when the texts mean the same. Thread-safe.

    `identity` is a hash of all that decides the vectors, and `dimensions` is their length.
    """

    def __init__(self, name: str) -> None:
        _import_libraries(name)
        self.name = name
        folder = find_folder(name)
        network = folder / choose_network(name, folder)
        with _failing_as(name, "its settings cannot be used"):
            self._recipe = read_recipe(folder)
        # The cache's files are links, and only deleting what they lead to brings a new download.
        with _failing_as(name, f"{network.resolve()} is damaged"):
            self._session = _open_session(network)
        with _failing_as(name, f"{(folder / TOKENIZER).resolve()} is missing or damaged"):
            self._tokenizer = _open_tokenizer(folder / TOKENIZER, self._recipe.max_tokens)
        with _failing_as(name, f"{network} is no sentence encoder for this tokenizer"):
            self._inputs = {each.name: _INTEGERS[each.type] for each in self._session.get_inputs()}
            self._output = self._session.get_outputs()[0].name
            self.dimensions = len(self._encode_one("a first text"))
        self.identity = _identity([*weights_of(network), folder / TOKENIZER], self._recipe)

    def encode(self, texts: Sequence[str]) -> list[bytes]:
        """For each text `dimensions` int8 values, scaled so that the largest is 127 or -127."""
        threads = min(len(texts) // TEXTS_PER_THREAD, _cores(), MAX_THREADS)
        vectors = []
        pool = ThreadPoolExecutor(max(threads, 1), "encoder")
        try:
            with _failing_as(self.name, "it failed on a text"):
                for vector in (pool.map if threads > 1 else map)(self._encode_one, texts):
                    vectors.append(vector)
                    on_encoded.get()()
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


def load_encoder(name: str, fresh: bool = False) -> Encoder:
    """The encoder in a folder or on the Hugging Face hub.

    It is loaded once in a process, and again if `fresh`, for when its files have been replaced.
    """
    with _loading:
        encoder = _loaded.get(name)
        if encoder is None or fresh:
            encoder = _loaded[name] = Encoder(name)
        return encoder


def is_loading() -> bool:
    """Whether any thread is loading or downloading an encoder."""
    return _loading.locked()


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


def _identity(files: Sequence[Path], recipe: Recipe) -> str:
    digest = hashlib.sha256(msgspec.json.encode(recipe))
    for file in files:
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _failing_as(name: str, problem: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise EncoderError(name, problem, error) from None
