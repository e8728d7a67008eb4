"""The compile cache, and what else rests on numba's internals. A new numba breaks here first."""

import os
import subprocess
import sys

import numpy as np
import pytest

from knnstream.engine import compiling
from knnstream.engine.compiling import entry_point, kernel, prefetch

NUMBERS = np.arange(4)


@kernel
def _at(numbers, position):
    prefetch(numbers, position)
    return numbers[position]


def pick(numbers, position):
    return _at(numbers, position)


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """`compiles()` calls `pick` as a new process would, and says whether that compiled it."""
    monkeypatch.setattr(compiling, "_cache_folder", lambda: tmp_path / "cache")

    def call(numbers=NUMBERS):
        compiled = entry_point(pick)
        assert compiled(numbers, 2) == 2
        return not compiled.stats.cache_hits

    return call


def test_each_signature_is_compiled_once(compiles):
    assert [compiles(each) for each in (NUMBERS, 1.0 * NUMBERS) * 2] == [True, True, False, False]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda code: code[: len(code) // 2], lambda code: code.replace(b"H", b"\0")],
    ids=["empty", "cut off", "changed"],
)
def test_a_damaged_file_is_compiled_again(compiles, tmp_path, damage):
    compiles()
    [file] = (tmp_path / "cache").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_cache_that_cannot_be_written_only_costs_time(compiles, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert [compiles(), compiles()] == [True, True]


def test_kernels_are_compiled_without_reference_counts(compiles):
    with pytest.raises(Exception, match="NRT"):
        entry_point(lambda size: np.zeros(size).sum())(1)


def test_a_run_with_bounds_checks_does_not_load_unchecked_code(tmp_path):
    script = (
        "from tests.engine.test_compiling import NUMBERS, entry_point, pick\n"
        "entry_point(pick)(NUMBERS[:2], 3)"
    )

    def errors(checks):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": checks}
        command = [sys.executable, "-c", script]
        return subprocess.run(command, env=variables, capture_output=True, text=True).stderr

    assert "Error" not in errors("0")
    assert "IndexError" in errors("1")
