"""A real model from the Hugging Face hub, downloaded into an empty cache."""

import re
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub.utils import filter_repo_objects

from knnstream.errors import EncoderError
from knnstream.meaning import load_encoder
from knnstream.meaning.files import find_folder
from tests.encoders import build_encoder

MODEL = "Xenova/all-MiniLM-L6-v2"


def test_a_model_is_downloaded_once_and_then_needs_no_network(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    encoder = load_encoder(MODEL, fresh=True)
    folder = find_folder(MODEL)
    assert folder.is_relative_to(tmp_path)
    assert len(list(folder.rglob("*.onnx"))) == 1

    texts = ["I want my money back", "please refund me", "will it rain tomorrow?"]
    vectors = encoder.encode(texts)
    likeness = np.corrcoef([np.frombuffer(vector, np.int8) for vector in vectors])[0]
    assert likeness[1] > likeness[2] + 0.3
    assert encoder.encode([texts[0], "a much longer neighbour " * 500])[0] == vectors[0]

    # A download that was interrupted is completed, not taken for another model.
    (folder / "tokenizer_config.json").unlink()
    assert (find_folder(MODEL) / "tokenizer_config.json").exists()

    # So is a damaged file, once the one that the error names has been deleted.
    (folder / "tokenizer.json").write_text("{")
    with pytest.raises(EncoderError) as raised:
        load_encoder(MODEL, fresh=True)
    Path(re.search(r"(\S+) is missing or damaged", str(raised.value))[1]).unlink()
    assert load_encoder(MODEL, fresh=True).identity == encoder.identity

    def no_network(*arguments, **options):
        pytest.fail("a cached model used the network")

    monkeypatch.setattr(socket.socket, "connect", no_network)
    monkeypatch.setattr("huggingface_hub.list_repo_files", no_network)
    assert find_folder(MODEL) == find_folder(f"{MODEL}@{folder.name}") == folder
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert load_encoder(str(copy)).identity == encoder.identity


def test_a_tokenizer_that_the_hub_has_only_beside_the_network_is_fetched(tmp_path, monkeypatch):
    hub, cache = Path(build_encoder(tmp_path / "hub")), tmp_path / "cache"
    shutil.move(hub / "tokenizer.json", hub / "onnx")
    listing = [str(file.relative_to(hub)) for file in hub.rglob("*.*")]

    def download(repository, allow_patterns, **options):
        for file in filter_repo_objects(listing, allow_patterns=allow_patterns):
            (cache / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(hub / file, cache / file)
        return cache

    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda *_, **options: listing)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert load_encoder("owner/only-onnx").identity == load_encoder(str(hub)).identity


def test_a_model_that_cannot_be_downloaded_is_one_error(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(EncoderError, match=r"no folder in .* downloading it failed"):
        load_encoder(MODEL, fresh=True)
