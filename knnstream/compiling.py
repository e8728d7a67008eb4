"""How kernels are compiled and where the machine code is kept between runs."""

import contextlib
import functools
import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import caching, cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any  # One element of a structured array. Inside a kernel it is a reference.
Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so they can do without reference counts, which would otherwise cost
# two atomic operations for every array in every tuple that is passed on.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# They hold no kernel, but their values are compiled into some.
_FILES_OF_CONSTANTS = ("limits.py", "prior.py")


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def inlined(function: Function) -> Function:
    """Compile a small function into each kernel that calls it."""
    compiled = numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(Function, compiled)


def view(function: Function) -> Function:
    """Paste a function that returns a slice into its callers; no kernel could return one."""
    return cast(Function, numba.njit(function, inline="always"))


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk."""
    compiled = numba.njit(function, **_OPTIONS)
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


def _prefetch(_: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], signature.args[1], numba.intp)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, keep, data
        return context.get_dummy_value()

    return numba.void(array, position), generate


# Starts loading `array[position]`. A large model is bound by memory latency, not arithmetic.
prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)


@functools.cache
def _cache_folder() -> str:
    """A folder for this very source: numba alone misses a change in a kernel's callees."""
    kernels = b""
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if b"knnstream.compiling" in source or path.name in _FILES_OF_CONSTANTS:
            kernels += source
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    root = Path(numba.config.CACHE_DIR or Path(home, "knnstream"))
    return str(root / f"kernels-{hashlib.sha256(kernels).hexdigest()[:16]}")


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("knnstream").warning(
        "Compiling the kernels for this machine, which takes under a minute. "
        "Later runs load them from %s.",
        _cache_folder(),
    )


class _Locator(caching.UserWideCacheLocator):  # type: ignore[misc]
    def get_cache_path(self) -> str:
        return _cache_folder()

    @classmethod
    def from_function(cls, function: Any, file: str) -> "_Locator":
        return cls(function, file)  # Unlike numba's own, this accepts a read-only folder.


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """A cache that cannot be read or written only costs time."""

    _impl_class = _Storage

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            if loaded := super().load_overload(signature, context):
                return loaded
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)
