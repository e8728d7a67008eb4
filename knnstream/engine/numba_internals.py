"""All that knnstream uses of numba beyond its public interface.

Run `tests/engine/test_compiling.py` before allowing a new numba in `pyproject.toml`.
"""

import contextlib
import gc
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import caching, cgutils, codegen, compiler, serialize
from numba.extending import intrinsic

# Kernels never allocate, so they can do without reference counts, which would otherwise cost
# two atomic operations for every array in every tuple that is passed on.
LEAN = {"_nrt": False, "no_cfunc_wrapper": True}

_CHECKSUM_BYTES = 32


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Optimised in one go and without unrolling, which is quicker and gives kernels as fast."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                builder = self._pass_builder(level=1)
                builder.getFunctionPassManager().run(function, builder)

    def _optimize_final_module(self) -> None:
        builder = self._pass_builder(level=2)
        builder.getModulePassManager().run(self._final_module, builder)

    def _pass_builder(self, level: int) -> Any:
        tuning = binding.create_pipeline_tuning_options(speed_level=level)
        tuning.loop_vectorization = True
        tuning.slp_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
        return binding.create_pass_builder(self._codegen._tm, tuning)


class _Unlinked(_Library):
    """The code of one kernel, which only becomes machine code as part of an entry point.

    numba would link, optimise and assemble it with all its callees, again at each level of calls.
    """

    def finalize(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None)  # There is no loaded code to write into.


class _Linked(_Library):
    """An entry point with every kernel that it reaches."""

    _linking_libraries: list[Any]

    def finalize(self) -> None:
        reached: dict[Any, None] = {}

        def visit(libraries: list[Any]) -> None:
            for library in libraries:
                if library not in reached:
                    visit(library._linking_libraries if isinstance(library, _Unlinked) else [])
                    reached[library] = None

        visit(self._linking_libraries)
        # Callers first: the linker leaves out a function that nothing has asked for yet.
        self._linking_libraries = list(reversed(reached))
        super().finalize()


def _compiler(library: type) -> type:
    class Compiler(compiler.Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            collecting = gc.isenabled()
            gc.disable()  # It would take a sixth of the time, and free little.
            try:
                return super().compile_extra(function)
            finally:
                if collecting:
                    gc.enable()

    return Compiler


FOR_PYTHON = {"pipeline_class": _compiler(_Linked)}
NOT_FOR_PYTHON = {"pipeline_class": _compiler(_Unlinked), "no_cpython_wrapper": True}


def widen_arguments(dispatcher: Any) -> None:
    """Compile a kernel once for whole numbers of all widths, and not again for each constant."""
    resolve = dispatcher.get_call_template

    def widened(kind: Any) -> Any:
        return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)

    dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(widened, kinds)), named)


class DiskCache(caching.NullCache):  # type: ignore[misc]
    """Keeps a function's machine code in `folder()`, in one checksummed file a signature and CPU.

    numba's own `cache=True` misses a change in a function's callees, cannot load from a read-only
    folder, and crashes on a damaged file. Here, a file that is of no use only costs time.
    """

    def __init__(
        self, function: Any, folder: Callable[[], Path], on_miss: Callable[[], None]
    ) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._folder = folder
        self._on_miss = on_miss

    def attach(self, dispatcher: Any) -> None:
        dispatcher._cache = self

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first load its whole library of functions, which finished code does not need.
        with contextlib.suppress(OSError):
            content = self._file(signature, context.codegen()).read_bytes()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(code).digest():
                return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        self._on_miss()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        # The last part is the callees' environments. They hold Python objects, which no kernel
        # uses, and loading them would import much of numba's library.
        code = serialize.dumps((*compiled._reduce()[:-1], ()))
        with contextlib.suppress(OSError):
            self._folder().mkdir(parents=True, exist_ok=True)
            self._file(signature, compiled.codegen).write_bytes(
                hashlib.sha256(code).digest() + code
            )

    def _file(self, signature: Any, codegen: Any) -> Path:
        variant = hashlib.sha256(f"{signature} {codegen.magic_tuple()}".encode()).hexdigest()
        return self._folder() / f"{self._name}-{variant[:16]}"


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


prefetch = intrinsic(_prefetch)
