"""Turns a sentence-transformers model that has no ONNX file into a folder for `model.encoder`.

    python -m venv /tmp/export && /tmp/export/bin/pip install sentence-transformers onnx onnxruntime
    /tmp/export/bin/python scripts/export_encoder.py OWNER/MODEL models/mine

It needs PyTorch and not knnstream, so give it an environment of its own. The weights become
integers, which makes the file a quarter of the size and the model faster.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model
from sentence_transformers import SentenceTransformer

INPUTS = ("input_ids", "attention_mask")
OUTPUT = "last_hidden_state"
SAMPLES = (
    "refund",
    "My card has still not arrived, and it is two weeks since I ordered it.",
    "台风今晚登陆，沿海多地停课停运",
)
# The least cosine between a sample's vector and the original model's.
LEAST_LIKENESS = 0.97


class TokenVectors(torch.nn.Module):
    """A transformer with plain tensors in and out, as the exporter wants it."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.network(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def export(model: SentenceTransformer, graph: Path) -> None:
    tokens = model.tokenizer(list(SAMPLES), padding=True, return_tensors="pt")
    with tempfile.TemporaryDirectory() as scratch:
        floats = f"{scratch}/model.onnx"
        torch.onnx.export(
            TokenVectors(model[0].auto_model).eval(),
            tuple(tokens[name] for name in INPUTS),
            floats,
            input_names=list(INPUTS),
            output_names=[OUTPUT],
            dynamic_axes={name: {0: "batch", 1: "tokens"} for name in (*INPUTS, OUTPUT)},
            opset_version=17,
            dynamo=False,
        )
        # Fuses each layer's many small operations into a few. The embeddings, which are most of
        # the file, stay apart so that they are quantised too.
        fusions = FusionOptions("bert")
        fusions.enable_embed_layer_norm = False
        fused = optimize_model(floats, optimization_options=fusions, opt_level=0)
        fused.save_model_to_file(floats)
        quantize_dynamic(
            floats,
            graph,
            op_types_to_quantize=["MatMul", "Attention", "Gather"],
            per_channel=True,
            reduce_range=True,  # 7 bits, since with 8 the sums overflow on CPUs without VNNI
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )


def likeness(model: SentenceTransformer, graph: Path, text: str) -> float:
    """The cosine between the text's mean token vectors, before and after the export."""
    tokens = model.tokenizer([text], return_tensors="pt")
    with torch.no_grad():
        before = TokenVectors(model[0].auto_model)(*(tokens[name] for name in INPUTS)).numpy()
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    (after,) = session.run([OUTPUT], {name: tokens[name].numpy() for name in INPUTS})
    before, after = before[0].mean(axis=0), after[0].mean(axis=0)
    return float(before @ after / np.linalg.norm(before) / np.linalg.norm(after))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("folder", type=Path, help="where to write; it must not exist")
    options = parser.parse_args()
    if options.folder.exists():
        sys.exit(f"{options.folder} exists already")
    eager = {"attn_implementation": "eager"}
    model = SentenceTransformer(options.model, device="cpu", model_kwargs=eager)
    options.folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.folder.parent) as scratch:
        draft = Path(scratch, "draft")
        model.save(str(draft), create_model_card=False)
        for weights in draft.glob("*.safetensors*"):
            weights.unlink()
        graph = draft / "onnx/model_quantized.onnx"
        graph.parent.mkdir()
        export(model, graph)
        least = min(likeness(model, graph, text) for text in SAMPLES)
        if least < LEAST_LIKENESS:
            sys.exit(f"the export's vectors are too unlike the original's: a cosine of {least:.3f}")
        draft.rename(options.folder)
    print(f"wrote {options.folder}; the least cosine to the original's vectors is {least:.3f}")


if __name__ == "__main__":
    main()
