"""The graph on which search and soft values run: cells, joined by steps in 8 or 16 directions.

Cells are (row, column) and lengths are in cells. A step costs the integral of the cost along it:
half of each end's cell, or for a knight's step a quarter of each of the four cells that it crosses.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.directions import STEPS
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Window
from irl_planner.kernels.lattice.steps import (
    BORDER,
    FlatLattice,
    QueryLayout,
    add_step_visitation,
    add_value,
    allocate_padded,
)
from irl_planner.kernels.runtime.jit import cpu_kernel

Cell = Sequence[int] | Ints

_NO_EXTRA_COST = np.empty(0, np.float32)
_STEP_LENGTHS = tuple(np.hypot(*STEPS.T).tolist())


@dataclass(frozen=True, eq=False)
class Query:
    """The set of paths from one cell to another. A path ends when it first reaches the goal."""

    start: Cell
    goal: Cell
    window: Window | None = None
    """The rows and columns to which paths are confined."""
    reach: float = math.inf
    """Paths are confined to the ellipse |x - start| + |x - goal| <= reach [cells]."""
    extra: Floats | None = None
    """A cost of the window's shape that is added in every direction, for this query alone."""
    weight: float = 1.0
    """The query's factor in a sum of visitations. It may be negative."""


class Lattice:
    """Costs and open steps, which must not change while the lattice is in use.

    Args:
        cost: (rows, columns, 1 or `neighbours`) float32 cost per cell of length. Pass a NumPy
            array to solve on the CPU, or a CUDA tensor to solve on the GPU.
        moves: (rows, columns) uint16. Bit k is set if step k from that cell is open.
        neighbours: The number of steps from a cell, 8 or 16.
    """

    def __init__(self, cost: Any, moves: Ints, neighbours: int = 16) -> None:
        self.steps = _get_steps(neighbours)
        self.neighbours = neighbours
        self.on_gpu = not isinstance(cost, np.ndarray)
        self.shape: tuple[int, int] = moves.shape[:2]
        if tuple(cost.shape) not in ((*moves.shape, 1), (*moves.shape, neighbours)):
            raise InputError(
                f"cost has shape {tuple(cost.shape)} and moves {moves.shape}; "
                f"expected a cost of shape (rows, columns, 1 or {neighbours})"
            )
        if self.on_gpu:
            self.cost = cost.detach().float().contiguous()
        else:
            self.cost = allocate_padded(cost.shape, np.float32, cost)
        self.moves = allocate_padded(moves.shape, np.uint16, moves)
        self.min_cost = float(self.cost.min())
        if not 0.0 < self.min_cost < math.inf:
            raise InputError(f"the minimum cost is {self.min_cost}; expected positive and finite")
        self.lengths = _STEP_LENGTHS[:: 16 // neighbours]

    @cached_property
    def flat(self) -> FlatLattice:
        """The lattice as the CPU kernels read it."""
        cost = self.cost
        if self.on_gpu:
            cost = allocate_padded(cost.shape, np.float32, cost.cpu().numpy())
        columns, depth = cost.shape[1:]
        return FlatLattice(cost.ravel(), self.moves.ravel(), columns, depth, self.lengths)

    def to_device(self, array: Floats) -> Any:
        """Return `array` on the same device as the cost."""
        return self.cost.new_tensor(array) if self.on_gpu else array

    def make_layout(self, query: Query) -> QueryLayout:
        """Validate `query` and return it as the kernels read it."""
        window = query.window or (slice(None), slice(None))
        rows, columns = range(self.shape[0])[window[0]], range(self.shape[1])[window[1]]
        ends = []
        for row, column in (map(int, query.start), map(int, query.goal)):
            if row not in rows or column not in columns:
                raise InputError(
                    f"cell ({row}, {column}) is outside the window: rows {rows}, columns {columns}"
                )
            row, column = row - rows.start + BORDER, column - columns.start + BORDER
            ends.append(row * (len(columns) + 2 * BORDER) + column)
        extra = _NO_EXTRA_COST
        if query.extra is not None:
            if query.extra.shape != (len(rows), len(columns)):
                raise InputError(
                    f"the extra cost has shape {query.extra.shape}; "
                    f"expected the window's shape {len(rows), len(columns)}"
                )
            extra = np.zeros((len(rows) + 2 * BORDER, len(columns) + 2 * BORDER), np.float32)
            extra[BORDER:-BORDER, BORDER:-BORDER] = query.extra
        box = rows.start, columns.start, len(rows), len(columns)
        return QueryLayout(*box, ends[0], ends[1], float(query.reach), extra.ravel())

    def find_cost_bound(self, floor: float, query: Query) -> float:
        """Return a lower bound on the cost per cell of length in `query`'s window.

        Raises:
            InputError: If the minimum cost there is not above `floor`.
        """
        bound = self.min_cost + (0.0 if query.extra is None else float(query.extra.min()))
        if not bound > floor:
            cost = self.flat.cost.reshape(self.cost.shape)[query.window or ...]
            bound = float((cost.min(axis=2) + (0 if query.extra is None else query.extra)).min())
        if not floor < bound < math.inf:
            raise InputError(
                f"the minimum cost is {bound:.4g} per cell of length; expected a finite value "
                f"above {floor:.4g}, below which the sum over paths may diverge"
            )
        return bound


def get_window(layout: QueryLayout) -> Window:
    """Return the rows and columns of the lattice that `layout` covers."""
    rows = slice(layout.top, layout.top + layout.rows)
    return rows, slice(layout.left, layout.left + layout.columns)


def strip_border(layout: QueryLayout, array: Any) -> Any:
    """Return a view of a query's flat `array` in the shape of its window."""
    shape = layout.rows + 2 * BORDER, layout.columns + 2 * BORDER
    return array.reshape(*shape, *array.shape[1:])[BORDER:-BORDER, BORDER:-BORDER]


@cache
def cost_floor(neighbours: int) -> float:
    """Return the cost per cell of length at which exp(-cost) sums to 1 over `neighbours` steps."""
    lengths, cost = np.hypot(*_get_steps(neighbours).T), 1.0
    for _ in range(12):  # Newton's method
        weights = np.exp(-cost * lengths)
        cost += (weights.sum() - 1.0) / (weights @ lengths)
    return float(cost)


def open_moves(passable: Bools, neighbours: int = 16) -> Ints:
    """Return (rows, columns) uint16 moves, open where all touched cells are `passable`."""
    rows, columns = passable.shape
    padded = np.pad(np.asarray(passable, bool), BORDER)
    moves = np.zeros((rows, columns), np.uint16)
    for step, (du, dv) in enumerate(_get_steps(neighbours).tolist()):
        side = (du, 0) if abs(du) == abs(dv) else (int(du / 2), int(dv / 2))
        is_clear = np.ones((rows, columns), bool)
        for u, v in {(0, 0), side, (du - side[0], dv - side[1]), (du, dv)}:
            is_clear &= padded[BORDER + v : BORDER + v + rows, BORDER + u : BORDER + u + columns]
        moves |= is_clear * np.uint16(1 << step)
    return moves


def compute_path_visitation(
    lattice: Lattice, cells: Ints, offsets: Ints, weights: ArrayLike
) -> Any:
    """Return the weighted length [cells] of lattice paths, by cell and direction.

    Path i is `cells[offsets[i]:offsets[i + 1]]` and has weight `weights[i]`. The result is
    (rows, columns, neighbours) float32, and `sum(cost * visitation)` is the paths' weighted cost.
    """
    cells, offsets = (
        _to_contiguous(cells, np.int32).reshape(-1, 2),
        _to_contiguous(offsets, np.int64),
    )
    if ((cells < 0) | (cells >= lattice.shape)).any():
        raise InputError(f"a path leaves the lattice of shape {lattice.shape}")
    if ((offsets < 0) | (offsets > len(cells))).any():
        raise InputError(f"a path offset is out of range; expected 0 to {len(cells)}")
    weights = np.full(len(offsets) - 1, weights, float)
    visitation = np.zeros((*lattice.shape, lattice.neighbours), np.float32)
    step_table = np.full((5, 5), -1)
    step_table[lattice.steps[:, 1], lattice.steps[:, 0]] = range(lattice.neighbours)
    gap = _add_paths(visitation, cells, offsets, weights, step_table, np.array(lattice.lengths))
    if gap >= 0:
        raise InputError(f"no lattice step leads from cell {cells[gap]} to {cells[gap + 1]}")
    return lattice.to_device(visitation)


@cpu_kernel
def _add_paths(
    visitation: Floats,
    cells: Ints,
    offsets: Ints,
    weights: Floats,
    step_table: Ints,
    lengths: Floats,
) -> int:
    """Return the index of the first cell that no step joins to the next one, or -1."""
    columns, flat = visitation.shape[1], visitation.reshape(-1)
    for path in range(len(weights)):
        for index in range(offsets[path], offsets[path + 1] - 1):
            dv, du = cells[index + 1, 0] - cells[index, 0], cells[index + 1, 1] - cells[index, 1]
            if max(abs(dv), abs(du)) > 2 or step_table[dv, du] < 0:
                return index
            step, cell = step_table[dv, du], cells[index, 0] * columns + cells[index, 1]
            length = weights[path] * lengths[step]
            add_step_visitation(add_value, flat, cell, columns, step, len(lengths), length)
    return -1


def _get_steps(neighbours: int) -> Ints:
    if neighbours not in (8, 16):
        raise InputError(f"neighbours is {neighbours}; expected 8 or 16")
    return STEPS[:: 16 // neighbours]


def _to_contiguous(array: ArrayLike, dtype: type) -> Any:
    """Any other layout, or a read-only array, would compile the kernel a second time."""
    return np.require(array, dtype, ["C", "W"])
