"""An encoder in a folder: its vectors, its identity and what it refuses."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from knnstream.errors import EncoderError
from knnstream.meaning import load_encoder, watching_encoding
from tests.encoders import DIMENSIONS, MAX_TOKENS, build_encoder, write_json


@pytest.fixture
def folder(tmp_path):
    return Path(build_encoder(tmp_path / "encoder"))


def encode(folder, *texts):
    return load_encoder(str(folder), fresh=True).encode(texts)


def cosine(first, second):
    first, second = (np.frombuffer(each, np.int8).astype(float) for each in (first, second))
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def test_synonyms_are_close_and_vectors_use_the_whole_range(folder):
    refund, repayment, storm = encode(folder, "my refund", "a repayment", "the storm")
    assert cosine(refund, repayment) > 0.7 > 0.4 > cosine(refund, storm)
    assert len(refund) == load_encoder(str(folder)).dimensions == DIMENSIONS
    assert np.abs(np.frombuffer(refund, np.int8)).max() == 127


def test_threads_and_bulk_calls_give_the_vectors_of_lone_calls(folder):
    encoder = load_encoder(str(folder))
    texts = [f"parcel {number}" for number in range(200)]
    alone = [encoder.encode([text])[0] for text in texts]
    assert len(set(alone)) > 150
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(encoder.encode, [texts] * 4)) == [alone] * 4


def test_odd_texts_are_encoded(folder):
    empty, broken, whole = encode(folder, " ", "rain\ud83d", "rain")
    assert empty == bytes(DIMENSIONS)
    assert broken == whole
    start = "rain " * MAX_TOKENS
    assert encode(folder, start + "refund " * 1_000_000) == encode(folder, start)


def test_progress_is_reported_only_within_the_block(folder):
    encoder, seen = load_encoder(str(folder)), []
    with watching_encoding(lambda: seen.append(1)):
        encoder.encode(["rain"] * 40)
    encoder.encode(["rain"])
    assert len(seen) == 40


@pytest.mark.parametrize(
    ("pooling", "same_as"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, "rain"),
        ({"pooling_mode": "cls"}, "rain"),
        ({"pooling_mode": "lasttoken"}, "refund"),
    ],
)
def test_the_models_own_pooling_is_used(folder, pooling, same_as):
    write_json(folder / "1_Pooling/config.json", pooling)
    assert encode(folder, "rain refund") == encode(folder, same_as)


def test_the_default_prompt_is_used(folder):
    prompted = encode(folder, "about rain")
    prompts = {"prompts": {"query": "about ", "other": "my "}, "default_prompt_name": "query"}
    write_json(folder / "config_sentence_transformers.json", prompts)
    assert encode(folder, "rain") == prompted


def test_a_prompt_that_is_given_takes_the_place_of_the_default(folder):
    prompted, bare = encode(folder, "about rain", "rain")
    prompts = {"prompts": {"query": "my "}, "default_prompt_name": "query"}
    write_json(folder / "config_sentence_transformers.json", prompts)
    assert load_encoder(str(folder), "about ").encode(["rain"]) == [prompted]
    assert load_encoder(str(folder), "").encode(["rain"]) == [bare]


@pytest.mark.parametrize(
    "outputs",
    [
        ("last_hidden_state", "sentence_embedding"),
        ("token_embeddings", "sentence_embedding"),
        ("last_hidden_state", "pooler_output", "text_embeds"),
        ("dense_vecs", "last_hidden_state"),
    ],
    ids=str,
)
@pytest.mark.parametrize("module", ["Normalize", "Dense"])
def test_a_networks_own_sentence_vector_is_used(tmp_path, folder, outputs, module):
    own = Path(build_encoder(tmp_path / "own", outputs=outputs))
    write_json(own / "modules.json", [{"type": f"sentence_transformers.models.{module}"}])
    assert encode(own, "rain refund") == encode(folder, "rain")


@pytest.mark.parametrize("order", [1, -1])
def test_the_output_of_berts_pooler_is_no_sentence_vector(tmp_path, folder, order):
    bert = build_encoder(tmp_path / "bert", outputs=("last_hidden_state", "pooler_output")[::order])
    assert encode(bert, "rain refund") == encode(folder, "rain refund")


def test_the_tokenizer_may_lie_beside_the_network(folder):
    vectors = encode(folder, "rain refund")
    shutil.move(folder / "tokenizer.json", folder / "onnx")
    assert encode(folder, "rain refund") == vectors


def test_the_identity_follows_what_decides_the_vectors(folder, tmp_path):
    def identity(folder):
        return load_encoder(str(folder), fresh=True).identity

    seen = [identity(folder)]
    (folder / "README.md").write_text("notes")
    assert identity(shutil.copytree(folder, tmp_path / "copy")) == seen[0]
    for file, content in {
        "1_Pooling/config.json": {"pooling_mode": "max"},
        "sentence_bert_config.json": {"max_seq_length": 8},
        "config_sentence_transformers.json": {"prompts": {"a": "b"}, "default_prompt_name": "a"},
    }.items():
        write_json(folder / file, content)
        seen.append(identity(folder))
    seen.append(identity(build_encoder(tmp_path / "other", seed=1)))
    assert len(set(seen)) == 5


def test_replaced_files_are_read_only_by_a_fresh_load(folder):
    first = load_encoder(str(folder))
    build_encoder(folder, seed=1)
    assert load_encoder(str(folder)) is first
    assert load_encoder(str(folder), fresh=True).identity != first.identity


def cut_short(file):
    os.truncate(file, file.stat().st_size // 2)


def writing(content):
    return lambda file: write_json(file, content)


@pytest.mark.parametrize(
    ("file", "harm", "message"),
    [
        ("", shutil.rmtree, "no such folder"),
        ("onnx/model.onnx", Path.unlink, "no ONNX file"),
        ("onnx/model.onnx", cut_short, "model.onnx is damaged"),
        ("tokenizer.json", Path.unlink, "tokenizer.json is missing or damaged"),
        ("tokenizer.json", cut_short, "tokenizer.json is missing or damaged"),
        ("modules.json", cut_short, "modules.json is damaged"),
        ("modules.json", writing([{"type": "sentence_transformers.models.Dense"}]), "a Dense"),
        ("1_Pooling/config.json", Path.unlink, "1_Pooling/config.json is missing"),
        ("1_Pooling/config.json", writing({"pooling_mode": ["cls", "max"]}), r"cls\+max"),
    ],
)
def test_a_harmed_model_is_one_line_that_names_the_cause(folder, capfd, file, harm, message):
    harm(folder / file)
    with pytest.raises(EncoderError, match=message) as raised:
        load_encoder(str(folder))
    assert "\n" not in str(raised.value)
    assert capfd.readouterr().err == ""


def test_a_missing_extra_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(EncoderError, match=r"pip install .*\[meaning\]"):
        load_encoder(str(folder))
