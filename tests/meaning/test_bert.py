"""A BERT model that has only safetensors gives the vectors of BERT as its paper defines it."""

import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import erf, softmax
from tokenizers import Tokenizer

from knnstream.errors import EncoderError
from knnstream.meaning import load_encoder
from tests.encoders import build_encoder, write_json

WIDTH, HEADS, LAYERS = 32, 4, 2
CONFIG = {"model_type": "bert", "num_hidden_layers": LAYERS, "num_attention_heads": HEADS}


def random_weights(vocabulary):
    random = np.random.default_rng(0)
    tables = {"word": vocabulary, "position": 64, "token_type": 2}
    weights = {
        f"embeddings.{name}_embeddings.weight": random.normal(size=(rows, WIDTH))
        for name, rows in tables.items()
    }
    shapes = {"embeddings.LayerNorm": (WIDTH,)}
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            shapes[f"{layer}.attention.{part}"] = WIDTH, WIDTH
        shapes[f"{layer}.intermediate.dense"] = 2 * WIDTH, WIDTH
        shapes[f"{layer}.output.dense"] = WIDTH, 2 * WIDTH
        for part in ("attention.output", "output"):
            shapes[f"{layer}.{part}.LayerNorm"] = (WIDTH,)
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = random.normal(len(shape) == 1, 0.25, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.25, shape[0])
    return weights


def reference(weights, ids):
    def dense(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def normalised(name, x):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    rows = {"word": ids, "position": list(range(len(ids))), "token_type": [0]}
    x = sum(weights[f"embeddings.{name}_embeddings.weight"][at] for name, at in rows.items())
    x = normalised("embeddings", x)
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        query, key, value = (
            np.hsplit(dense(f"{layer}.attention.self.{part}", x), HEADS)
            for part in ("query", "key", "value")
        )
        heads = zip(query, key, value, strict=True)
        mixed = np.hstack([softmax(q @ k.T / (WIDTH / HEADS) ** 0.5, 1) @ v for q, k, v in heads])
        output = f"{layer}.attention.output"
        x = normalised(output, x + dense(f"{output}.dense", mixed))
        wide = dense(f"{layer}.intermediate.dense", x)
        wide *= (1 + erf(wide / 2**0.5)) / 2
        x = normalised(f"{layer}.output", x + dense(f"{layer}.output.dense", wide))
    return x.mean(axis=0)


@pytest.fixture
def folder(tmp_path):
    folder = Path(build_encoder(tmp_path))
    (folder / "onnx/model.onnx").unlink()
    write_json(folder / "config.json", CONFIG)
    return folder


@pytest.mark.parametrize(("prefix", "kind"), [("", np.float32), ("bert.", np.float16)])
def test_the_vectors_are_berts(folder, prefix, kind):
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
    weights = random_weights(tokenizer.get_vocab_size())
    saved = {prefix + name: values.astype(kind) for name, values in weights.items()}
    save_file(saved, folder / "model.safetensors")
    texts = ["refund", "where is my parcel today", "快递龟速，要退款"]
    for text, vector in zip(texts, load_encoder(str(folder)).encode(texts), strict=True):
        wanted = reference(weights, tokenizer.encode(text).ids)
        assert np.corrcoef(np.frombuffer(vector, np.int8), wanted)[0, 1] > 0.998


@pytest.mark.parametrize("other", [{"model_type": "mpnet"}, {"hidden_act": "relu"}])
def test_another_architecture_is_refused(folder, other):
    save_file(random_weights(10), folder / "model.safetensors")
    write_json(folder / "config.json", CONFIG | other)
    with pytest.raises(EncoderError, match="no ONNX file"):
        load_encoder(str(folder))


def test_weights_that_are_cut_short_are_refused(folder):
    save_file(random_weights(10), folder / "model.safetensors")
    os.truncate(folder / "model.safetensors", 10_000)
    with pytest.raises(EncoderError, match="safetensors is damaged"):
        load_encoder(str(folder))
