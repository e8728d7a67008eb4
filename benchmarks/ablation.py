"""What each mechanism of the engine is worth: the other benchmarks, run again without it.

Each variant changes constants of `knnstream/engine/tuning.py` and compiles the kernels anew, in a
process of its own. To keep that to minutes, the larger corpora are cut short.
"""

import contextlib
import io
import math
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numba
import numpy as np

from benchmarks import confidence, feedback, histories, relabelling
from benchmarks.support.corpora import SINGLE_LABEL, Data, header, main, row, taught
from knnstream.engine import tuning

# The constants that turn each mechanism off. The first changes next to nothing, and shows noise.
WITHOUT: dict[str, dict[str, object]] = {
    "(noise)": {"REGULARISER": 1.02 * tuning.REGULARISER},
    "converging": {"TOLERANCE": 1e9},
    "slack": {"SLACK": 0.0},
    "shrinkage": {"SHRINKAGE": 0.0},
    "the vote": {"VOTE_WEIGHT": 1e-6},
    "pinning variants": {"VARIANT_SIMILARITY": 9.0},
    "moves": {"LEAST_TAKEN": 10**9},
    "the first weights": {"FIRMNESS": 0.0},
    "noticing picked labels": {"PICKED_EVIDENCE": math.inf},
    "noticing runs": {"RUN_MEMORY": math.inf},
    "overlap in audits": {"OVERLAP_SHARED": 0.0},
    "typicality": {"TYPICALITY_WEIGHT": 0.0},
    "more novelty among few": {"FEW_CATEGORIES": 0},
    "the least bar": {"LEAST_BAR": 0.0},
    "modesty of small models": {"UNTRIED_EXAMPLES": 1e-9},
}
# The variable MECHANISMS picks, as in "vote;boost".
WANTED = os.environ.get("MECHANISMS", ";".join(WITHOUT)).split(";")


def _corpora(data: Data) -> None:
    header("corpus", "given", "best", "ECE")
    for corpus in SINGLE_LABEL:
        train, test = data.split(corpus)
        row(corpus, *feedback.figures(taught(train), test))


GROUPS: dict[str, list[Callable[[Data], None]]] = {
    "corpora": [_corpora, confidence.multi_label],
    "habits": [feedback.habits],
    "few examples": [feedback.ten_examples, feedback.imbalance],
    "other topics": [feedback.few_categories, confidence.out_of_scope],
    "histories": [feedback.order, partial(histories.compare, corpora=["banking77"])],
    "corrections": [relabelling.copies],
    "moves": [relabelling.moves],
}
_LOWER_IS_BETTER = ("ECE", "sure and wrong", "the small one's")

Figures = dict[str, list[float]]  # By group. Higher is better, and all are in points.


def mechanisms(data: Data) -> None:
    """Points lost without a mechanism: by the mean figure of a group, and (by the worst)"""
    header("without", *GROUPS)
    variants = [{}, *(WITHOUT[name] for name in WANTED)]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(mp_context=context, max_tasks_per_child=1) as pool:
        measured = pool.map(partial(_measure, replace(data, is_cut=True)), variants)
        usual = next(measured)
        for name, found in zip(WANTED, measured, strict=True):
            losses = [np.subtract(usual[group], found[group]) for group in GROUPS]
            row(name, *(f"{each.mean():.1f} ({each.max():.1f})" for each in losses))


def _measure(data: Data, constants: dict[str, object]) -> Figures:
    vars(tuning).update(constants)  # This reaches only code that reads them as `tuning.NAME`.
    with tempfile.TemporaryDirectory() as numba.config.CACHE_DIR:
        return {
            group: [figure for part in parts for figure in _figures(part, data)]
            for group, parts in GROUPS.items()
        }


def _figures(part: Callable[[Data], None], data: Data) -> list[float]:
    """The measured cells of the table that a benchmark prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        part(data)
    columns, _, *rows = (line[2:-2].split(" | ") for line in printed.getvalue().splitlines())
    return [
        float(cell)
        * (100 if column == "ECE" else 1)
        * (-1 if column.startswith(_LOWER_IS_BETTER) else 1)
        for cells in rows
        for column, cell in zip(columns, cells, strict=True)
        if "." in cell and cell.lstrip("+-").replace(".", "").isdigit()
    ]


if __name__ == "__main__":
    main(__doc__, [mechanisms])
