"""How kernels are compiled and where the machine code is kept between runs."""

import functools
import hashlib
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
from numpy.typing import NDArray

from knnstream.engine import numba_internals

Array = NDArray[Any]
Record = Any  # One element of a structured array. Inside a kernel it is a reference.
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", **numba_internals.LEAN}
_ENTRY_OPTIONS = {**_OPTIONS, **numba_internals.FOR_PYTHON}
_INNER_OPTIONS = {**_OPTIONS, **numba_internals.NOT_FOR_PYTHON}
# They hold no kernel, but shape the machine code of some.
_OTHER_SOURCES = (
    "bundle.py",
    "compiling.py",
    "numba_internals.py",
    "limits.py",
    "prior.py",
    "tuning.py",
)

# Starts loading `array[position]`. A large model is bound by memory latency, not arithmetic.
prefetch: Callable[[Array, int], None] = numba_internals.prefetch


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return _inner(function, inline=False)  # Unless told so, it would do as its first caller does.


def inlined(function: Function) -> Function:
    """Compile a small function into each kernel that calls it."""
    return _inner(function, inline=True)


def view(function: Function) -> Function:
    """Paste a function that returns a slice into its callers; no kernel could return one."""
    return cast(Function, numba.njit(function, inline="always"))


def entry_point(function: Function, nogil: bool = False) -> Function:
    """Compile a function that Python calls, and keep the result on disk."""
    compiled = numba.njit(function, forceinline=False, nogil=nogil, **_ENTRY_OPTIONS)
    numba_internals.DiskCache(function, _cache_folder, _announce_compiling).attach(compiled)
    return cast(Function, compiled)


def unlocked_entry_point(function: Function) -> Function:
    """An entry point that lets other threads run meanwhile, such as those of Kafka's client."""
    return entry_point(function, nogil=True)


def _inner(function: Function, inline: bool) -> Function:
    compiled = numba.njit(function, forceinline=inline, **_INNER_OPTIONS)
    numba_internals.widen_arguments(compiled)
    return cast(Function, compiled)


@functools.cache
def _cache_folder() -> Path:
    """A folder for this very source, compiler and choice of checks."""
    versions = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__)
    options = (bool(numba.config.BOUNDSCHECK), int(numba.config.OPT))
    key = hashlib.sha256(repr((versions, options)).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"knnstream.engine.compiling" in source or path.name in _OTHER_SOURCES:
            key.update(source)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    root = Path(numba.config.CACHE_DIR or Path(home, "knnstream"))
    return root / f"kernels-{key.hexdigest()[:16]}"


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("knnstream").warning(
        "Compiling the kernels for this machine, which takes about half a minute. "
        "Later runs load them from %s.",
        _cache_folder(),
    )
