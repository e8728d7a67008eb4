"""A named group of arrays that a kernel receives as one address.

numba passes a tuple of arrays as seven values an array. With dozens of arrays, that is most of
what it compiles, and most of what a call from Python costs.
"""

import functools
import zlib
from dataclasses import dataclass, fields
from typing import Any

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate


@dataclass
class Bundle:
    """Subclass it as a dataclass whose fields are contiguous arrays or other bundles.

    Kernels read the fields as attributes. To change a field, make a new bundle.
    """

    def __post_init__(self) -> None:
        table: list[int] = []  # For each field its address, then its shape.
        members = []
        for field in fields(self):
            part = getattr(self, field.name)
            is_bundle = isinstance(part, Bundle)
            kind = part._numba_type_ if is_bundle else _array_type(part.dtype, part.ndim)
            members.append((field.name, kind, len(table)))
            table += [part.address] if is_bundle else [part.ctypes.data, *part.shape]
        self._table = np.array(table, np.intp)
        self.address = self._table.ctypes.data
        self._numba_type_ = _bundle_type(type(self).__name__, tuple(members))


class _BundleType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, members: tuple[tuple[str, Any, int], ...]) -> None:
        self.members = {field: (kind, offset) for field, kind, offset in members}
        # numba tells types apart by their names.
        super().__init__(f"{name}{zlib.crc32(repr(members).encode())}")


_bundle_type = functools.cache(_BundleType)


@functools.cache
def _array_type(dtype: np.dtype[Any], dimensions: int) -> Any:
    return types.Array(numba.from_dtype(dtype), dimensions, "C")


@extending.register_model(_BundleType)
class _Address(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, cgutils.intp_t.as_pointer())


@extending.infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _BundleType

    def generic_resolve(self, bundle: _BundleType, name: str) -> Any:
        return bundle.members[name][0] if name in bundle.members else None


def _unbox(_: Any, bundle: Any, call: Any) -> Any:
    number = call.pyapi.object_getattr_string(bundle, "address")
    address = call.pyapi.long_as_voidptr(number)
    call.pyapi.decref(number)
    return extending.NativeValue(call.builder.bitcast(address, cgutils.intp_t.as_pointer()))


def _read_field(context: Any, builder: Any, bundle: _BundleType, table: Any, name: str) -> Any:
    kind, offset = bundle.members[name]

    def entry(position: int) -> Any:
        value = builder.load(builder.gep(table, [cgutils.intp_t(offset + position)]))
        # No kernel writes to the table, so a loop need not read it again.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, _BundleType):
        return builder.inttoptr(entry(0), table.type)
    array = context.make_array(kind)(context, builder)
    shape = [entry(1 + axis) for axis in range(kind.ndim)]
    strides = [cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.inttoptr(entry(0), array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


extending.unbox(_BundleType)(_unbox)
extending.lower_getattr_generic(_BundleType)(_read_field)
