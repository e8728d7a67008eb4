"""Finds an encoder's files: in a folder, in the Hugging Face cache, or on the hub."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from knnstream.errors import EncoderError
from knnstream.meaning.recipe import read_bert_config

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
