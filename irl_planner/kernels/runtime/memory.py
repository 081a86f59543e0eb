"""Stack allocation and prefetching for CPU kernels, which Numba does not offer."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from irl_planner.kernels.runtime.jit import llvm_intrinsic

_CACHE_LINE = 64  # [bytes]


@llvm_intrinsic
def allocate_stack_array(_: Any, dtype: Any, rows: Any, columns: Any) -> Any:
    """Return an uninitialised (`rows`, `columns`) array on the stack, aligned to a cache line.

    The shape must be constant. Only on the stack can LLVM prove that the array has no alias.
    """
    array_type = types.Array(dtype.dtype, 2, "C")
    shape = rows.literal_value, columns.literal_value

    def emit_code(context: Any, builder: Any, *_: Any) -> Any:
        element_type = context.get_data_type(array_type.dtype)
        data = cgutils.alloca_once(builder, element_type, math.prod(shape))
        data.align = _CACHE_LINE
        item_size = array_type.dtype.bitwidth // 8
        array = context.make_array(array_type)(context, builder)
        extents = [cgutils.intp_t(extent) for extent in shape]
        strides = [cgutils.intp_t(item_size * shape[1]), cgutils.intp_t(item_size)]
        populate_array(array, data, extents, strides, item_size, None)
        return array._getvalue()

    return array_type(dtype, rows, columns), emit_code


@llvm_intrinsic
def prefetch_element(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. An index out of bounds is harmless."""

    def emit_code(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.gep(data, values[1:])
        # The three flags select a read, the highest locality and the data cache.
        operands = [builder.bitcast(address, cgutils.voidptr_t), *map(ir.IntType(32), (0, 3, 1))]
        signature = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, operands)

    return types.none(array, types.int64), emit_code
