"""Finds an encoder's files: in a folder, in the Hugging Face cache, or on the hub."""

from collections.abc import Collection
from pathlib import Path

from knnstream.errors import EncoderError

# The graph to run, best first. The order is the same on every CPU, so that replicas agree on it.
# Unsigned or 7-bit weights come first: with full signed ones, sums overflow on CPUs without VNNI.
GRAPHS = tuple(
    f"{folder}{name}.onnx"
    for name in ("model_quint8_avx2", "model_uint8", "model_quantized", "model")
    for folder in ("onnx/", "")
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
    """The folder with the files of `name`, which are downloaded if need be."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if folder.exists():
        raise EncoderError(name, "it is a file: name the model's folder")
    if name.startswith((".", "/", "~")) or name.count("/") != 1:
        raise EncoderError(name, "there is no such folder, and a name on the hub is owner/model")
    return _cached(name) or _download(name)


def choose_graph(name: str, files: Collection[str]) -> str:
    """Which of a model's files is its graph."""
    for graph in GRAPHS:
        if graph in files:
            return graph
    raise EncoderError(
        name, "it has no ONNX file such as onnx/model.onnx: scripts/export_encoder.py makes one"
    )


def graphs_in(folder: Path) -> list[str]:
    return [graph for graph in GRAPHS if (folder / graph).is_file()]


def weights_of(graph: Path) -> list[Path]:
    """The graph's file, and those beside it in which a large model keeps its weights."""
    return sorted(graph.parent.glob(f"{graph.name}*"))


def _cached(name: str) -> Path | None:
    """The model as it was first downloaded. A later change on the hub is never picked up."""
    from huggingface_hub import snapshot_download

    try:
        # Each call fails unless the cache has all such files of the hub's listing, which it keeps.
        small = [TOKENIZER, *_SETTINGS]
        folder = Path(snapshot_download(name, allow_patterns=small, local_files_only=True))
        graph = choose_graph(name, graphs_in(folder))
        wanted = [*GRAPHS[: GRAPHS.index(graph)], f"{graph}*"]
        snapshot_download(name, allow_patterns=wanted, local_files_only=True)
    except (OSError, ValueError, EncoderError):
        return None
    return folder


def _download(name: str) -> Path:
    from huggingface_hub import list_repo_files, snapshot_download

    try:
        graph = choose_graph(name, list_repo_files(name))
        return Path(snapshot_download(name, allow_patterns=[TOKENIZER, *_SETTINGS, f"{graph}*"]))
    except EncoderError:
        raise
    except Exception as error:  # those of the hub, of its HTTP client and of the disk
        raise EncoderError(
            name, f"it is no folder in {Path.cwd()}, and downloading it failed", error
        ) from None
