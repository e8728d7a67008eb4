"""Builds an ONNX graph for a BERT model that is published only as safetensors, as many are.

The weights become integers, and each layer is a few of ONNX Runtime's fused operators. The graph
takes one text at a time, so it needs no attention mask. An encoder's identity is that of the
safetensors, so a change here must leave the vectors as they are, but for rounding.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors import safe_open

from knnstream.meaning.files import BertConfig

# Weights have 7 bits, since with 8 their sums overflow on CPUs without VNNI.
WEIGHT_RANGE, EMBEDDING_RANGE = 63, 127
_FUSED = "com.microsoft"


def build_graph(weights: Path, config: BertConfig) -> bytes:
    with safe_open(weights, "numpy", backend="pread") as tensors:
        return _Builder(tensors, config).model()


class _Builder:
    """Each method adds nodes, and returns the name of their output."""

    def __init__(self, tensors: Any, config: BertConfig) -> None:
        self._tensors, self._config = tensors, config
        self._keys = {key.removeprefix("bert."): key for key in tensors.keys()}  # noqa: SIM118
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def model(self) -> bytes:
        tokens = self._embeddings()
        for number in range(self._config.num_hidden_layers):
            tokens = self._layer(f"encoder.layer.{number}", tokens)
        describe = helper.make_tensor_value_info
        inputs = [describe(x, TensorProto.INT64, [1, "n"]) for x in ("input_ids", "position_ids")]
        outputs = [describe(tokens, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "bert", inputs, outputs, self._constants)
        operators = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        model = helper.make_model(graph, ir_version=8, opset_imports=operators)
        return bytes(model.SerializeToString())

    def _embeddings(self) -> str:
        table, scales = _quantised(self._read("embeddings.word_embeddings"), EMBEDDING_RANGE)
        words = self._add("Cast", self._add("Gather", table, "input_ids"), to=TensorProto.FLOAT)
        words = self._add("Mul", words, self._add("Gather", scales[:, None], "input_ids"))
        places = self._read("embeddings.position_embeddings")
        places += self._read("embeddings.token_type_embeddings")[0]
        return self._normalised_sum(
            "embeddings", words, self._add("Gather", places, "position_ids")
        )

    def _layer(self, name: str, tokens: str) -> str:
        attended = self._dense(f"{name}.attention.output", self._attention(name, tokens))
        tokens = self._normalised_sum(f"{name}.attention.output", attended, tokens)
        wide = self._add("Gelu", self._dense(f"{name}.intermediate", tokens), domain=_FUSED)
        return self._normalised_sum(f"{name}.output", self._dense(f"{name}.output", wide), tokens)

    def _attention(self, name: str, tokens: str) -> str:
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        weights, scales = _quantised(np.concatenate([self._read(x) for x in parts]), WEIGHT_RANGE)
        bias = np.concatenate([self._read(part, "bias") for part in parts])
        values, scale, zero = outputs = [f"{name}.{x}" for x in ("values", "scale", "zero")]
        self._nodes.append(helper.make_node("DynamicQuantizeLinear", [tokens], outputs))
        inputs = (values, weights.T, bias, scale, scales, "", zero)
        heads = self._config.num_attention_heads
        return self._add("QAttention", *inputs, domain=_FUSED, num_heads=heads)

    def _dense(self, name: str, tokens: str) -> str:
        weights, scales = _quantised(self._read(f"{name}.dense"), WEIGHT_RANGE)
        inputs = (tokens, weights.T, scales, "", self._read(f"{name}.dense", "bias"))
        return self._add("DynamicQuantizeMatMul", *inputs, domain=_FUSED)

    def _normalised_sum(self, name: str, first: str, second: str) -> str:
        gain, bias = (self._read(f"{name}.LayerNorm", kind) for kind in ("weight", "bias"))
        options = {"domain": _FUSED, "epsilon": self._config.layer_norm_eps}
        return self._add("SkipLayerNormalization", first, second, gain, bias, **options)

    def _add(self, operator: str, *inputs: str | NDArray[Any], **options: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **options))
        return output

    def _constant(self, values: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(values, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def _read(self, name: str, kind: str = "weight") -> NDArray[np.float32]:
        return np.asarray(self._tensors.get_tensor(self._keys[f"{name}.{kind}"]), np.float32)


def _quantised(rows: NDArray[np.float32], largest: int) -> tuple[NDArray[np.int8], NDArray[Any]]:
    """Integers up to `largest`, and a scale for each row. It overwrites `rows`, to save memory."""
    scales = np.maximum(np.maximum(rows.max(axis=1), -rows.min(axis=1)), 1e-12) / largest
    rows /= scales[:, None]
    return np.rint(rows, out=rows).astype(np.int8), scales
