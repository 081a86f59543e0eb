"""The geometry and cost of one lattice step, for CPU and CUDA kernels alike.

Kernels see rasters as flat arrays, with two kinds of index. `cell` indexes the whole lattice.
`local` indexes one query's arrays, which cover its window and a border of `BORDER` cells, so that a
step needs no bounds check.

`step` is an index into the 8 or 16 steps, or `lanes.make_step_lanes` for all at once. Lanes also
read along closed steps, which may leave the lattice, so CPU rasters come from `allocate_padded`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.directions import STEPS
from irl_planner.kernels.runtime.jit import device_function
from irl_planner.kernels.runtime.lanes import select_value
from irl_planner.kernels.runtime.precision import ZERO, cast_like

BORDER = 2
"""The longest step along one axis [cells]."""

# Numba checks every signed index for wrap-around, which doubles the work of a tight loop.
to_unsigned = np.uint64
to_signed = cast(Callable[[Any], int], np.int64)

_STEP_COLUMNS, _STEP_ROWS = STEPS[:, 0].copy(), STEPS[:, 1].copy()
# A knight's step also crosses the cells at this offset from its start, and back from its end.
_SIDE_COLUMNS = np.trunc(_STEP_COLUMNS / 2).astype(np.int64)
_SIDE_ROWS = np.trunc(_STEP_ROWS / 2).astype(np.int64)


class FlatLattice(NamedTuple):
    """A `Lattice` as kernels read it."""

    cost: Any
    """(rows * columns * depth,) float32 cost per cell of length."""
    moves: Any
    """(rows * columns,) uint16 bit masks of the open steps."""
    columns: int
    depth: int
    """Costs per cell: 1, or one for each step."""
    lengths: tuple[float, ...]
    """The length of each step [cells]. The compiler knows a tuple's size, and unrolls by it.

    Step costs are computed in the precision of these numbers.
    """


class QueryLayout(NamedTuple):
    """A `Query` as kernels read it: its window on the lattice, and its ends as local indices."""

    top: int
    left: int
    rows: int
    columns: int
    start: int
    goal: int
    reach: float
    extra: Any
    """float32 extra cost by local index; empty if there is none."""


def allocate_padded(shape: tuple[int, ...], dtype: type, values: Any) -> Any:
    """Return a raster of `values`, padded in memory with zeros as far as the longest step."""
    padding = BORDER * (shape[1] + 1) * math.prod(shape[2:])
    buffer: Any = np.empty(math.prod(shape) + 2 * padding, dtype)
    buffer[:padding] = buffer[-padding:] = 0
    raster = buffer[padding:-padding].reshape(shape)
    raster[...] = values
    return raster


@device_function
def get_step_vector(step: int, step_count: int) -> tuple[int, int]:
    """Return the rows and columns by which `step`, one of `step_count`, moves."""
    direction = step * (16 // step_count)
    return _STEP_ROWS[direction], _STEP_COLUMNS[direction]


@device_function
def get_step_offset(step: int, step_count: int, columns: int) -> int:
    """Return how far `step` moves in a flat raster that is `columns` wide."""
    row_change, column_change = get_step_vector(step, step_count)
    return row_change * columns + column_change


@device_function
def _get_side_offset(step: int, columns: int) -> int:
    """Return the flat offset of the second cell that a knight's step crosses; 0 for other steps."""
    return _SIDE_ROWS[step] * columns + _SIDE_COLUMNS[step]


@device_function
def get_step_length(lengths: tuple[float, ...], step: int) -> float:
    """Return `lengths[step]`, without the jump table that indexing a tuple compiles to."""
    diagonal = len(lengths) // 8
    even_length = select_value(step & diagonal != 0, lengths[diagonal], lengths[0])
    return select_value(step & 1 != 0, lengths[1], even_length)


@device_function
def is_open(moves: Ints, cell: int, step: int) -> bool:
    """Return whether `moves` allows `step` from `cell`."""
    return moves[cell] >> step & 1 != 0


@device_function
def split_local_index(layout: QueryLayout, local: int) -> tuple[int, int]:
    """Return the row and column of index `local`, counted from the outside of the border."""
    width = layout.columns + 2 * BORDER
    row = to_signed(np.uint32(local) // np.uint32(width))  # much faster in 32 bits
    return row, local - row * width


@device_function
def to_lattice_cell(layout: QueryLayout, columns: int, row: int, column: int) -> int:
    """Return the index of a local `row` and `column` on a lattice that is `columns` wide."""
    return (layout.top + row - BORDER) * columns + layout.left + column - BORDER


@device_function
def _average_along_step(
    values: Floats, first: int, stride: int, columns: int, step: int, lengths: tuple[float, ...]
) -> float:
    """Return the mean of `values` along a step from index `first`; cells are `stride` apart."""
    half, quarter = cast_like(lengths[0], 0.5), cast_like(lengths[0], 0.25)
    last = first + get_step_offset(step, len(lengths), columns) * stride
    if len(lengths) == 8:
        return half * values[first] + half * values[last]
    side = _get_side_offset(step, columns) * stride
    ends = quarter * values[first] + quarter * values[last]
    return ends + quarter * values[first + side] + quarter * values[last - side]


@device_function
def compute_step_cost(
    lattice: FlatLattice, layout: QueryLayout, cell: int, local: int, step: int, sign: int = 1
) -> float:
    """Return the cost of an open `step` out of a cell, or into it if `sign` is -1.

    `cell` and `local` are the two indices of that cell.
    """
    lengths, count, columns = lattice.lengths, len(lattice.lengths), lattice.columns
    if lattice.depth > 1:  # separate branches make the strides compile-time constants
        first = cell * count + step
        mean = _average_along_step(lattice.cost, first, sign * count, columns, step, lengths)
    else:
        mean = _average_along_step(lattice.cost, cell, sign, columns, step, lengths)
    if len(layout.extra):
        width = layout.columns + 2 * BORDER
        mean += _average_along_step(layout.extra, local, sign, width, step, lengths)
    return mean * get_step_length(lengths, step)


@device_function
def estimate_soft_cost(cost: float, floor: float, length: float) -> float:
    """Estimate the rise in soft value over a step of this `cost` and `length` [cells].

    Near the cost `floor`, so many paths join two cells that distance costs almost nothing. The
    square root alone is 5% too high in open space, which would overflow z over 1,000 cells.
    With a `floor` of 0, the result is `cost`.
    """
    if floor == ZERO:
        return cost
    floor_cost = floor * length
    root = math.sqrt(cost * cost - floor_cost * floor_cost)
    return cast_like(floor, 0.9) * root + cast_like(floor, 0.1) * (cost - floor_cost)


@device_function
def add_value(array: Floats, index: int, value: float) -> None:
    """Add `value` to `array[index]`. GPU kernels use an atomic addition in its place."""
    array[index] += value


@device_function
def add_step_visitation(
    add: Callable[..., None],
    visitation: Floats,
    cell: int,
    columns: int,
    step: int,
    step_count: int,
    length: float,
) -> None:
    """Distribute `length` [cells] over the flat `visitation` of the cells that a step crosses.

    This is the transpose of the integral in `compute_step_cost`. `add` is like `add_value`.
    """
    first = cell * step_count + step
    last = first + get_step_offset(step, step_count, columns) * step_count
    cell_length = length * np.float32(0.5 if step_count == 8 else 0.25)
    add(visitation, first, cell_length)
    add(visitation, last, cell_length)
    if step_count == 16:
        side = _get_side_offset(step, columns) * step_count
        add(visitation, first + side, cell_length)
        add(visitation, last - side, cell_length)
