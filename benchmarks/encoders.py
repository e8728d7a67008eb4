"""What a sentence encoder costs: for the sizing in docs/few-labels.md."""

import multiprocessing
import os
import resource
import time
from pathlib import Path

from benchmarks.support.corpora import Data, header, main, row, texts
from knnstream.meaning import load_encoder

MODELS = ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "Xenova/all-MiniLM-L6-v2")
SAMPLES = {"thucnews-titles": 300, "banking77": 300, "reuters21578": 40}


def _resident_megabytes() -> int:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() >> 20


def _measure(model: str, samples: list[list[str]]) -> list[str]:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    before, start = _resident_megabytes(), time.process_time()
    encoder = load_encoder(model)
    load, rates = time.process_time() - start, []
    for sample in samples:
        start = time.process_time()
        encoder.encode(sample)
        rates.append(f"{len(sample) / (time.process_time() - start):.0f}")
    return [f"{load:.1f} s", f"{_resident_megabytes() - before} MB", *rates]


def costs(data: Data) -> None:
    """CPU time to load, memory, and texts a second on one core"""
    header("model", "load", "memory", *SAMPLES)
    samples = [texts(data.read(corpus, "test")[:count]) for corpus, count in SAMPLES.items()]
    for model in MODELS:
        with multiprocessing.get_context("spawn").Pool(1) as process:
            row(model, *process.apply(_measure, (model, samples)))


if __name__ == "__main__":
    main(__doc__, [costs])
