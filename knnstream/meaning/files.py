"""Finds an encoder's files, in a folder or on the Hugging Face hub, and reads its recipe from them.

The recipe, from the files of sentence-transformers, says how texts are prepared and token vectors
pooled. A model without those files is mean-pooled, as it is there.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from knnstream.errors import EncoderError

T = TypeVar("T")

# Attention takes time with the square of the length, and a text's start says what it is about.
MAX_TOKENS = 512

# Only a vector's direction counts, so the two means are the same.
POOLINGS: dict[str, Callable[[NDArray[np.float32]], Any]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.mean(axis=0),
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "lasttoken": lambda tokens: tokens[-1],
}
_MODULES = ("Transformer", "Pooling", "Normalize")
_OLD_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}

SAFETENSORS = "model.safetensors"
# The network to run, best first. The order is the same on every CPU, so that replicas agree on it.
# Unsigned or 7-bit weights come first: with full signed ones, sums overflow on CPUs without VNNI.
NETWORKS = (
    *(
        f"{folder}{name}.onnx"
        for name in ("model_quint8_avx2", "model_uint8", "model_quantized", "model")
        for folder in ("onnx/", "")
    ),
    SAFETENSORS,
)
TOKENIZER = "tokenizer.json"
_SETTINGS = (
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
    "*_Pooling/config.json",
)


class Recipe(msgspec.Struct, frozen=True):
    pooling: str
    max_tokens: int
    prompt: str
    lower_case: bool


class BertConfig(msgspec.Struct):
    """The config.json of a BERT model of the usual make. Any other does not decode."""

    model_type: Literal["bert"]
    num_hidden_layers: int
    num_attention_heads: int
    layer_norm_eps: float = 1e-12
    hidden_act: Literal["gelu"] = "gelu"
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False
    auto_map: None = None  # which names code of the model's own


class _Module(msgspec.Struct):
    type: str
    path: str = ""


class _Transformer(msgspec.Struct):
    max_seq_length: int | None = None
    do_lower_case: bool = False


class _Lengths(msgspec.Struct):
    model_max_length: float | None = None
    max_position_embeddings: int | None = None


class _Prompts(msgspec.Struct):
    prompts: dict[str, str | None] = {}
    default_prompt_name: str | None = None


def read_recipe(
    folder: Path, tokenizer_folder: Path, prompt: str | None, *, pools_itself: bool
) -> Recipe:
    """Raises ValueError for a damaged file, and for a model that needs steps that we lack.

    A network that `pools_itself` has those steps in it.
    """
    transformer = _read(folder, "sentence_bert_config.json", _Transformer) or _Transformer()
    if prompt is None:
        prompts = _read(folder, "config_sentence_transformers.json", _Prompts) or _Prompts()
        prompt = prompts.prompts.get(prompts.default_prompt_name or "") or ""
    tokenizer = _read(tokenizer_folder, "tokenizer_config.json", _Lengths) or _Lengths()
    network = _read(folder, "config.json", _Lengths) or _Lengths()
    lengths = [
        transformer.max_seq_length or tokenizer.model_max_length,
        network.max_position_embeddings,
        MAX_TOKENS,
    ]
    max_tokens = int(min(length for length in lengths if length and length > 0))
    try:
        pooling = _pooling(folder, prompt)
    except ValueError:
        if not pools_itself:
            raise
        pooling = "mean"  # never used
    return Recipe(pooling, max_tokens, prompt, transformer.do_lower_case)


def read_bert_config(folder: Path) -> BertConfig | None:
    try:
        return _read(folder, "config.json", BertConfig)
    except ValueError:
        return None


def _pooling(folder: Path, prompt: str) -> str:
    paths = {}
    for module in _read(folder, "modules.json", list[_Module]) or []:
        kind = module.type.rpartition(".")[2]
        if kind not in _MODULES:
            raise ValueError(f"it has a {kind} module, and only {', '.join(_MODULES)} are run")
        paths[kind] = module.path
    if "Pooling" not in paths:
        return "mean"
    file = f"{paths['Pooling']}/config.json"
    config = _read(folder, file, dict[str, Any])
    if config is None:
        raise ValueError(f"{file} is missing")
    if prompt and not config.get("include_prompt", True):
        raise ValueError("it pools without its prompt, which is not supported")
    mode = "+".join(_modes(config))
    if mode not in POOLINGS:
        raise ValueError(f"its pooling is {mode!r}, and not one of {', '.join(POOLINGS)}")
    return mode


def _modes(config: dict[str, Any]) -> list[str]:
    """Newer files name the modes, and older ones have a flag for each."""
    if named := config.get("pooling_mode"):
        return [str(mode) for mode in (named if isinstance(named, list) else [named])]
    prefix = "pooling_mode_"
    flags = [key.removeprefix(prefix) for key in config if key.startswith(prefix) and config[key]]
    return [_OLD_POOLINGS.get(flag, flag) for flag in flags]


def _read(folder: Path, file: str, shape: type[T]) -> T | None:
    if not (folder / file).exists():
        return None
    try:
        return msgspec.json.decode((folder / file).read_text("utf-8-sig"), type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ValueError(f"{file} is damaged: {error}") from None


def find_folder(name: str) -> Path:
    """The folder with a model's files. `owner/model` or `owner/model@revision` is downloaded."""
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if folder.exists():
        raise EncoderError(name, "it is a file: name the model's folder")
    if name.startswith((".", "/", "~")) or name.count("/") != 1:
        raise EncoderError(name, "there is no such folder, and a name on the hub is owner/model")
    # A model stays as it was downloaded: the hub is not asked whether it has changed since.
    with suppress(OSError, ValueError, EncoderError, CachedRepoTreeNotFoundError):
        return _fetch(name, cached=True)
    try:
        return _fetch(name, cached=False)
    except EncoderError:
        raise
    except Exception as error:  # those of the hub, of its HTTP client and of the disk
        problem = f"it is no folder in {Path.cwd()}, and downloading it failed"
        raise EncoderError(name, problem, error) from None


def choose_network(name: str, folder: Path, listing: Collection[str] = ()) -> str:
    """Which file holds the network: one in the folder, or one that the hub lists."""
    for file in NETWORKS:
        is_there = file in listing or (folder / file).is_file()
        if is_there and (file != SAFETENSORS or read_bert_config(folder)):
            return file
    raise EncoderError(
        name, f"it has no ONNX file such as onnx/model.onnx, nor a BERT model's {SAFETENSORS}"
    )


def weights_of(network: Path) -> list[Path]:
    """The network's file, and those beside it in which a large model keeps its weights."""
    return sorted(network.parent.glob(f"{network.name}*"))


def _fetch(name: str, cached: bool) -> Path:
    """Goes by the hub's listing, since another program may have cached only some of the files."""
    from huggingface_hub import get_cached_repo_tree, list_repo_files, snapshot_download

    repository, _, revision = name.partition("@")
    revision = revision or "main"
    if cached:
        listing = [file.path for file in get_cached_repo_tree(repository, revision=revision)]
    else:
        listing = list_repo_files(repository, revision=revision)

    def fetch(*files: str) -> Path:
        return Path(
            snapshot_download(
                repository, revision=revision, allow_patterns=list(files), local_files_only=cached
            )
        )

    network = choose_network(name, fetch(*_SETTINGS), listing)
    return fetch(TOKENIZER if TOKENIZER in listing else "onnx/tokenizer*.json", f"{network}*")
