"""Tiny sentence encoders, built on the spot. A text's vector is the mean of its words' vectors.

Words in one group of `SYNONYMS` get close vectors, and other words of `WORDS` unrelated ones.
Any other word is spelt out, so different texts get different vectors.
"""

import json
import os
import string
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.servers import wait_until

# The tests import ONNX Runtime themselves, too.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

DIMENSIONS = 64
MAX_TOKENS = 32
TOKEN_OUTPUTS = ("last_hidden_state", "token_embeddings")
SYNONYMS = (
    ("refund", "reimbursement", "repayment", "money", "退", "款", "钱"),
    ("delivery", "shipping", "parcel", "courier", "快", "递", "邮"),
    ("password", "login", "credentials", "account", "密", "码", "登"),
    ("football", "soccer", "match", "sports", "足", "球", "赛"),
    ("weather", "rain", "storm", "forecast", "雨", "风", "雪"),
    ("stocks", "shares", "market", "finance", "股", "票", "涨"),
)
WORDS = ("a", "the", "my", "i", "is", "want", "where", "please", "about", "late", "lost", "today")


def build_encoder(folder, seed=0, dimensions=DIMENSIONS, outputs=("last_hidden_state",)):
    """Writes an encoder and returns its name. Another seed gives another identity.

    Any output with another name than those of `TOKEN_OUTPUTS` is the first word's vector.
    """
    folder = Path(folder)
    letters = string.ascii_lowercase + string.digits
    hanzi = map(chr, range(0x4E00, 0x9FA6))
    synonyms = [word for group in SYNONYMS for word in group]
    pieces = [*letters, *(f"##{letter}" for letter in letters), *hanzi]
    words = dict.fromkeys(["[UNK]", "[CLS]", *synonyms, *WORDS, *pieces])
    ids = {word: number for number, word in enumerate(words)}
    random = np.random.default_rng(seed)
    table = 0.3 * random.standard_normal((len(ids), dimensions), dtype=np.float32)
    for group in SYNONYMS:
        table[[ids[word] for word in group]] += random.standard_normal(dimensions)
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    onnx.save(_lookup(table, outputs), folder / "onnx/model.onnx")
    write_json(folder / "tokenizer.json", _tokenizer(ids))
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": MAX_TOKENS})
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    write_json(
        folder / "modules.json",
        [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in modules],
    )
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_mean_tokens": True})
    return str(folder)


@contextmanager
def slow_to_load(folder):
    """Whoever loads the encoder waits until the block ends, as for a download.

    Yields a function that returns once someone is waiting.
    """
    file = Path(folder, "sentence_bert_config.json")
    content = file.read_bytes()
    file.unlink()
    os.mkfifo(file)
    pipes = []

    def is_awaited():
        with suppress(OSError):  # A pipe cannot be opened in this way while it has no reader.
            pipes.append(os.open(file, os.O_WRONLY | os.O_NONBLOCK))
        return pipes

    try:
        yield lambda: wait_until(is_awaited, "the encoder to be loaded")
    finally:
        file.unlink()
        file.write_bytes(content)
        for pipe in pipes:
            with suppress(BrokenPipeError):  # The reader has been killed.
                os.write(pipe, content)
            os.close(pipe)


def write_json(file, content):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content))


def _lookup(table, outputs):
    describe = helper.make_tensor_value_info
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["tokens"])]
    described = []
    for name in outputs:
        if name in TOKEN_OUTPUTS:
            nodes.append(helper.make_node("Identity", ["tokens"], [name]))
            shape = ["batch", "tokens", table.shape[1]]
        else:
            nodes.append(helper.make_node("Gather", ["tokens", "zero"], [name], axis=1))
            shape = ["batch", table.shape[1]]
        described.append(describe(name, TensorProto.FLOAT, shape))
    graph = helper.make_graph(
        nodes,
        "lookup",
        [describe("input_ids", TensorProto.INT64, ["batch", "tokens"])],
        described,
        [numpy_helper.from_array(table, "table"), numpy_helper.from_array(np.array(0), "zero")],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def _tokenizer(ids):
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    }
