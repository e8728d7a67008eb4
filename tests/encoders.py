"""Tiny sentence encoders, built on the spot. A text's vector is the mean of its words' vectors.

Words in one group of `SYNONYMS` get close vectors, and other words of `WORDS` unrelated ones.
Any other word is spelt out, so different texts get different vectors.
"""

import json
import os
import string
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# The tests import ONNX Runtime themselves, too.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

DIMENSIONS = 64
MAX_TOKENS = 32
SYNONYMS = (
    ("refund", "reimbursement", "repayment", "money", "退", "款", "钱"),
    ("delivery", "shipping", "parcel", "courier", "快", "递", "邮"),
    ("password", "login", "credentials", "account", "密", "码", "登"),
    ("football", "soccer", "match", "sports", "足", "球", "赛"),
    ("weather", "rain", "storm", "forecast", "雨", "风", "雪"),
    ("stocks", "shares", "market", "finance", "股", "票", "涨"),
)
WORDS = ("a", "the", "my", "i", "is", "want", "where", "please", "about", "late", "lost", "today")


def build_encoder(folder, seed=0, dimensions=DIMENSIONS):
    """Writes an encoder and returns its name. Another seed gives another identity."""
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
    onnx.save(_lookup(table), folder / "onnx/model.onnx")
    write_json(folder / "tokenizer.json", _tokenizer(ids))
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": MAX_TOKENS})
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    write_json(
        folder / "modules.json",
        [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in modules],
    )
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_mean_tokens": True})
    return str(folder)


def write_json(file, content):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content))


def _lookup(table):
    describe = helper.make_tensor_value_info
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "lookup",
        [describe("input_ids", TensorProto.INT64, ["batch", "tokens"])],
        [describe("last_hidden_state", TensorProto.FLOAT, ["batch", "tokens", table.shape[1]])],
        [numpy_helper.from_array(table, "table")],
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
