"""TRACER on a stream, refitted as it goes. It runs in an environment that has tracer-llm.

Standard input has the seed, the stream and the agreement to aim at, as JSON. A row has its
`vector`. The output is the number of calls, and of right answers.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from tracer.api import fit, load_router
from tracer.config import FitConfig

REFIT_EVERY = 250  # Messages.
SLOW_MODELS = ("gbt", "rf", "et", "dt")  # Trees take it minutes for 77 categories.


def fitted(traces, target, folder):
    """None if no model passes its gate. Until one does, the teacher gets every message."""
    lines = (json.dumps({"input": x["text"], "teacher": x["llm"]}) for x in traces)
    (folder / "traces.jsonl").write_text("\n".join(lines))
    config = FitConfig(target, (target,), verbose=False, skip_candidates=SLOW_MODELS)
    result = fit(folder / "traces.jsonl", folder / "router", vectors(traces), config)
    return load_router(folder / "router") if result.manifest.selected_method else None


def vectors(rows):
    found = np.array([each["vector"] for each in rows], np.float32)
    return found / np.linalg.norm(found, axis=1, keepdims=True)


def main():
    seed, stream, target = json.load(sys.stdin)
    traces, right, router = list(seed), 0, None
    for start in range(0, len(stream), REFIT_EVERY):
        with tempfile.TemporaryDirectory() as folder:
            router = fitted(traces, target, Path(folder)) or router
        part = stream[start : start + REFIT_EVERY]
        labels = router.predict_batch(vectors(part))["labels"] if router else [None] * len(part)
        for each, label in zip(part, labels, strict=True):
            traces += [] if label else [each]
            right += (label or each["llm"]) == each["label"]
    print(json.dumps([len(traces) - len(seed), right]))


if __name__ == "__main__":
    main()
