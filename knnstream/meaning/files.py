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
    """The folder with a model's files. `owner/model` or `owner/model@revision` is downloaded."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if folder.exists():
        raise EncoderError(name, "it is a file: name the model's folder")
    if name.startswith((".", "/", "~")) or name.count("/") != 1:
        raise EncoderError(name, "there is no such folder, and a name on the hub is owner/model")
    repository, _, revision = name.partition("@")
    revision = revision or "main"
    return _cached(repository, revision) or _download(name, repository, revision)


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


def _cached(repository: str, revision: str) -> Path | None:
    """The model as it was downloaded. The hub is not asked whether it has changed since."""
    from huggingface_hub import snapshot_download

    def require(*files: str) -> Path:
        """Fails if the hub's listing, which the cache keeps, has such a file that is not here."""
        return Path(
            snapshot_download(
                repository, revision=revision, allow_patterns=list(files), local_files_only=True
            )
        )

    try:
        graph = choose_graph(repository, graphs_in(require(TOKENIZER, *_SETTINGS)))
        # Another program may have fetched a graph that is not our first choice.
        return require(*GRAPHS[: GRAPHS.index(graph)], f"{graph}*")
    except (OSError, ValueError, EncoderError):
        return None


def _download(name: str, repository: str, revision: str) -> Path:
    from huggingface_hub import list_repo_files, snapshot_download

    try:
        graph = choose_graph(name, list_repo_files(repository, revision=revision))
        files = [TOKENIZER, *_SETTINGS, f"{graph}*"]
        return Path(snapshot_download(repository, revision=revision, allow_patterns=files))
    except EncoderError:
        raise
    except Exception as error:  # those of the hub, of its HTTP client and of the disk
        problem = f"it is no folder in {Path.cwd()}, and downloading it failed"
        raise EncoderError(name, problem, error) from None
