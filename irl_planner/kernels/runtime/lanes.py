"""A SIMD vector type for CPU kernels, with one lane for each step from a lattice cell.

Pass `make_step_lanes(...)` where a function expects one step index. Arithmetic, comparisons, `min`,
`max`, `abs`, `sqrt`, `exp` and indexing then work lane by lane, as on a small NumPy array. A device
function that branches with `select_value` instead of `if` therefore handles one step on a GPU and
all steps at once on the CPU. LLVM does not vectorise such short loops by itself.

Lanes hold int64, float64 or booleans. Lanes that index an array are not bounds-checked and do not
wrap around, and only floats can be stored.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, overload, register_model, type_callable

from irl_planner.kernels.runtime.jit import FAST_MATH, llvm_intrinsic

_INT, _FLOAT, _BOOL = ir.IntType(64), ir.DoubleType(), ir.IntType(1)
_FLAGS = tuple(sorted(FAST_MATH))
_EXP_COEFFICIENTS = tuple(1.0 / math.factorial(power) for power in range(11, -1, -1))


class _Lanes(types.Type):
    """`unpacked` lanes are separate scalars, so that LLVM folds index offsets into addresses."""

    def __init__(self, dtype: Any, count: int, unpacked: bool = False) -> None:
        self.dtype, self.count, self.unpacked = dtype, count, unpacked
        super().__init__(f"Lanes({dtype}, {count}, {unpacked})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _to_llvm_type(lanes))


def _to_llvm_type(lanes: _Lanes) -> Any:
    element = {types.int64: _INT, types.float64: _FLOAT, types.boolean: _BOOL}[lanes.dtype]
    return (ir.ArrayType if lanes.unpacked else ir.VectorType)(element, lanes.count)


def _promote_types(*operands: Any) -> _Lanes | None:
    """Return the vector type that holds any of the `operands` types; None if all are scalars."""
    counts = [operand.count for operand in operands if isinstance(operand, _Lanes)]
    if not counts:
        return None
    dtypes = [operand.dtype if isinstance(operand, _Lanes) else operand for operand in operands]
    if any(isinstance(dtype, types.Float) for dtype in dtypes):
        return _Lanes(types.float64, counts[0])
    is_mask = all(isinstance(dtype, types.Boolean) for dtype in dtypes)
    return _Lanes(types.boolean if is_mask else types.int64, counts[0])


def _is_offset(operand: Any) -> bool:
    return operand.unpacked if isinstance(operand, _Lanes) else isinstance(operand, types.Integer)


def _pack_scalars(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT(lane))
    return vector


def _to_offsets(context: Any, builder: Any, value_type: Any, value: Any, count: int) -> list[Any]:
    """Convert an integer or unpacked lanes to one int64 for each of `count` lanes."""
    if isinstance(value_type, _Lanes):
        return [builder.extract_value(value, lane) for lane in range(count)]
    return [context.cast(builder, value, value_type, types.int64)] * count


def _shuffle_vectors(builder: Any, first: Any, second: Any, indices: list[int]) -> Any:
    mask = ir.VectorType(ir.IntType(32), len(indices))(indices)
    return builder.shuffle_vector(first, second, mask)


def _to_vector(context: Any, builder: Any, value_type: Any, value: Any, target: _Lanes) -> Any:
    """Convert a scalar or any lanes to a vector of the `target` type."""
    if not isinstance(value_type, _Lanes):
        first = _pack_scalars(builder, [context.cast(builder, value, value_type, target.dtype)])
        return _shuffle_vectors(builder, first, first, [0] * target.count)
    if value_type.unpacked:
        offsets = _to_offsets(context, builder, value_type, value, value_type.count)
        value = _pack_scalars(builder, offsets)
    if value_type.dtype == target.dtype:
        return value
    return builder.sitofp(value, _to_llvm_type(target))


def _call_intrinsic(builder: Any, name: str, result_type: Any, *values: Any) -> Any:
    """Call the overload of the LLVM intrinsic `name` for the vector type of the last value."""
    signature = ir.FunctionType(result_type, [value.type for value in values])
    name = f"llvm.{name}.v{values[-1].type.count}f64"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, values, fastmath=_FLAGS)


def _register_binary(
    function: Any, infer_type: Callable[..., Any], emit_code: Callable[..., Any]
) -> None:
    """Let `function` take two lanes, or lanes and a scalar. `emit_code` gets two equal types."""

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, operands = signature.return_type, list(zip(signature.args, values, strict=True))
        if result.unpacked:
            left, right = (_to_offsets(context, builder, *pair, result.count) for pair in operands)
            pairs = zip(left, right, strict=True)
            return cgutils.pack_array(builder, [emit_code(builder, False, *pair) for pair in pairs])
        common: Any = _promote_types(*signature.args)
        left, right = (_to_vector(context, builder, *pair, common) for pair in operands)
        return emit_code(builder, common.dtype == types.float64, left, right)

    type_callable(function)(lambda _: lambda left, right: infer_type(left, right))
    for scalar in (types.Number, types.Boolean):
        lower_builtin(function, _Lanes, scalar)(lower_call)
        lower_builtin(function, scalar, _Lanes)(lower_call)
    lower_builtin(function, _Lanes, _Lanes)(lower_call)


def _register_arithmetic(function: Any, instruction: str, keep_unpacked: bool = False) -> None:
    def infer_type(*operands: Any) -> _Lanes | None:
        common = _promote_types(*operands)
        if common and keep_unpacked and all(map(_is_offset, operands)):
            return _Lanes(types.int64, common.count, unpacked=True)
        return common

    def emit_code(builder: Any, is_float: bool, left: Any, right: Any) -> Any:
        if is_float:
            return getattr(builder, f"f{instruction}")(left, right, flags=_FLAGS)
        return getattr(builder, instruction)(left, right)

    _register_binary(function, infer_type, emit_code)


def _register_comparison(function: Any, symbol: str, returns_operand: bool = False) -> None:
    def infer_type(*operands: Any) -> _Lanes | None:
        common = _promote_types(*operands)
        return _Lanes(types.boolean, common.count) if common and not returns_operand else common

    def emit_code(builder: Any, is_float: bool, left: Any, right: Any) -> Any:
        mask = (builder.fcmp_ordered if is_float else builder.icmp_signed)(symbol, left, right)
        return builder.select(mask, left, right) if returns_operand else mask

    _register_binary(function, infer_type, emit_code)


def _register_unary(function: Any, emit_code: Callable[[Any, Any], Any]) -> None:
    """Let `function` take lanes of floats."""
    type_callable(function)(lambda _: lambda x: x if isinstance(x, _Lanes) else None)
    lower_builtin(function, _Lanes)(lambda _, builder, __, values: emit_code(builder, *values))


def _emit_exp(builder: Any, x: Any) -> Any:
    """Emit exp(x) as 2^n times a Taylor series. The relative error is 1e-13 for |x| < 700."""

    def multiply_add(value: Any, factor: Any, summand: Any) -> Any:
        return _call_intrinsic(builder, "fmuladd", x.type, value, factor, summand)

    exponent = multiply_add(x, x.type(1 / math.log(2)), x.type(0.5))
    exponent = _call_intrinsic(builder, "floor", x.type, exponent)
    remainder = multiply_add(exponent, x.type(-math.log(2)), x)
    series = x.type(_EXP_COEFFICIENTS[0])
    for coefficient in _EXP_COEFFICIENTS[1:]:
        series = multiply_add(series, remainder, x.type(coefficient))
    ints = ir.VectorType(_INT, x.type.count)
    power = builder.shl(builder.add(builder.fptosi(exponent, ints), ints(1023)), ints(52))
    return builder.fmul(series, builder.bitcast(power, x.type))


for _name in ("add", "sub", "mul"):
    _register_arithmetic(getattr(operator, _name), _name, keep_unpacked=True)
    _register_arithmetic(getattr(operator, f"i{_name}"), _name, keep_unpacked=True)
_register_arithmetic(operator.and_, "and_")
_register_arithmetic(operator.rshift, "ashr")
for _name, _symbol in {"lt": "<", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _register_comparison(getattr(operator, _name), _symbol)
_register_comparison(min, "<", returns_operand=True)
_register_comparison(max, ">", returns_operand=True)
_register_unary(abs, lambda builder, x: _call_intrinsic(builder, "fabs", x.type, x))
_register_unary(math.sqrt, lambda builder, x: _call_intrinsic(builder, "sqrt", x.type, x))
_register_unary(math.exp, _emit_exp)


def _compute_addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    array, index = signature.args[:2]
    data = context.make_array(array)(context, builder, values[0]).data
    offsets = _to_offsets(context, builder, index, values[1], index.count)
    return [builder.gep(data, [offset]) for offset in offsets]


def _is_gather(array: Any, index: Any) -> bool:
    is_flat = isinstance(array, types.Array) and (array.ndim, array.layout) == (1, "C")
    return is_flat and isinstance(index, _Lanes) and index.unpacked


@type_callable(operator.getitem)
def _type_gather(_: Any) -> Any:
    def infer_type(source: Any, index: Any) -> Any:
        if not _is_gather(source, index):
            return None
        dtype = types.float64 if isinstance(source.dtype, types.Float) else types.int64
        return _Lanes(dtype, index.count, unpacked=source.dtype == types.int64)

    return infer_type


@lower_builtin(operator.getitem, types.Array, _Lanes)
def _lower_gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    addresses = _compute_addresses(context, builder, signature, values)
    items = [builder.load(address) for address in addresses]
    if signature.return_type.unpacked:
        return cgutils.pack_array(builder, items)
    dtype, half_count = signature.args[0].dtype, len(items) // 2
    extend = builder.sext if dtype in types.signed_domain else builder.zext
    widen = builder.fpext if isinstance(dtype, types.Float) else extend
    # x86 fills two half vectors with fewer instructions than one whole vector.
    half_type = ir.VectorType(_to_llvm_type(signature.return_type).element, half_count)
    low = widen(_pack_scalars(builder, items[:half_count]), half_type)
    high = widen(_pack_scalars(builder, items[half_count:]), half_type)
    return _shuffle_vectors(builder, low, high, list(range(len(items))))


@type_callable(operator.setitem)
def _type_scatter(_: Any) -> Any:
    return lambda array, index, _: types.none if _is_gather(array, index) else None


@lower_builtin(operator.setitem, types.Array, _Lanes, _Lanes)
def _lower_scatter(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    element, count = context.get_data_type(signature.args[0].dtype), signature.args[1].count
    items = builder.fptrunc(values[2], ir.VectorType(element, count))
    for lane, address in enumerate(_compute_addresses(context, builder, signature, values)):
        builder.store(builder.extract_element(items, _INT(lane)), address)
    return context.get_dummy_value()


@llvm_intrinsic
def make_step_lanes(_: Any, lengths: Any) -> Any:
    """Return the lanes 0, 1, 2, ..., one for each entry of the tuple `lengths`."""
    result = _Lanes(types.int64, len(lengths), True)
    return result(lengths), lambda *_: _to_llvm_type(result)(list(range(result.count)))


@llvm_intrinsic
def reduce_sum(_: Any, lanes: Any) -> Any:
    """Return the sum of float `lanes`."""

    def emit_code(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _call_intrinsic(builder, "vector.reduce.fadd", _FLOAT, _FLOAT(-0.0), *values)

    return types.float64(lanes), emit_code


@llvm_intrinsic
def reduce_min(_: Any, lanes: Any) -> Any:
    """Return the minimum of float `lanes`."""

    def emit_code(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _call_intrinsic(builder, "vector.reduce.fmin", _FLOAT, *values)

    return types.float64(lanes), emit_code


@llvm_intrinsic
def to_bit_mask(_: Any, mask: Any) -> Any:
    """Return a uint64 whose bit k is set if lane k of `mask` is true."""

    def emit_code(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), _INT)

    return types.uint64(mask), emit_code


@llvm_intrinsic
def find_lowest_bit(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of the uint64 `bits`."""
    return types.int64(types.uint64), lambda _, builder, __, x: builder.cttz(x[0], _BOOL(False))


@llvm_intrinsic
def _select_lanes(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    result = _Lanes(types.float64, mask.count)

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(signature.args[1:], values[1:], strict=True)
        vectors = [_to_vector(context, builder, *pair, result) for pair in operands]
        return builder.select(values[0], *vectors)

    return result(mask, if_true, if_false), emit_code


def select_value(condition: Any, if_true: float, if_false: float) -> float:
    """Return `if_true if condition else if_false`, lane by lane if `condition` has lanes."""
    return if_true if condition else if_false


@overload(select_value, jit_options={"forceinline": True}, strict=False)
def _overload_select(condition: Any, if_true: Any, if_false: Any) -> Any:
    if isinstance(condition, _Lanes):
        return lambda condition, if_true, if_false: _select_lanes(condition, if_true, if_false)
    return select_value
