"""Packing of examples from any maps into one lattice, so that one forward pass serves them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.grid import Grid, Window
from irl_planner.kernels.lattice import Query
from irl_planner.learners.examples import Example, FeatureGrid

_PADDING = 1  # [cells] round each patch, so that spatial derivatives do not read the next patch


@dataclass
class Patch:
    """A window of a feature grid that contains the windows of one or more nearby examples."""

    feature_grid: FeatureGrid
    source: Window
    """The patch's cells in `feature_grid`."""
    examples: list[Example]
    target: Window = field(init=False)
    """The patch's cells in the batch."""

    @property
    def lattice_grid(self) -> Grid:
        """The patch's grid in the map frame."""
        return self.feature_grid.lattice_grid.crop_window(self.source)


class Batch:
    """Examples packed side by side into one raster.

    Attributes:
        patches: The packed windows.
        examples: The examples, ordered by patch rather than as they were passed.
        queries: For each example, the query from its start to its goal, in the batch's cells.
        features: (features, rows, columns) float32, on `device`.
        moves: (rows, columns) uint16 bit mask of the collision-free steps from each cell.
    """

    def __init__(self, examples: Sequence[Example], device: str = "cpu") -> None:
        self.patches = _group_into_patches(examples)
        shape = _pack_patches(self.patches)
        feature_count = len(examples[0].feature_grid.features)
        features = torch.zeros((feature_count, *shape), dtype=torch.float16)
        self.moves = np.zeros(shape, np.uint16)
        self.examples: list[Example] = []
        self.queries: list[Query] = []
        for patch in self.patches:
            self.moves[patch.target] = patch.feature_grid.moves[patch.source]
            _copy_padded_features(features.numpy(), patch)
            shift = [
                target.start - source.start
                for target, source in zip(patch.target, patch.source, strict=True)
            ]
            for example in patch.examples:
                start, goal = example.cells[[0, -1]] + shift
                window = _shift_window(example.window, shift)
                self.examples.append(example)
                self.queries.append(Query(start, goal, window, example.max_path_length))
        self.features = features.to(device).float()

    @property
    def windows(self) -> list[Window]:
        """Each example's window, in the batch's cells."""
        return [query.window for query in self.queries if query.window is not None]

    def get_paths(self) -> tuple[Ints, Ints]:
        """Return the snapped paths as (M, 2) cells of the batch and (examples + 1,) offsets."""
        paths = [
            example.cells - example.cells[0] + query.start
            for example, query in zip(self.examples, self.queries, strict=True)
        ]
        return np.concatenate(paths), np.cumsum([0, *map(len, paths)])

    def make_queries(
        self, extra_costs: Sequence[Floats] | None = None, weight: float = 1.0
    ) -> list[Query]:
        """Return copies of `queries` with an additional cost or another weight.

        Args:
            extra_costs: For each example, a cost per cell of length to add over its window.
            weight: The factor of each query in a sum of visitations.
        """
        if extra_costs is None:
            return [replace(query, weight=weight) for query in self.queries]
        return [
            replace(query, extra=extra_cost, weight=weight)
            for query, extra_cost in zip(self.queries, extra_costs, strict=True)
        ]


def _group_into_patches(examples: Sequence[Example]) -> list[Patch]:
    """Merge windows whose bounding box is no larger than the sum of their areas."""
    patches_by_grid: dict[FeatureGrid, list[Patch]] = {}
    for example in sorted(examples, key=lambda example: -_get_area(example.window)):
        patches = patches_by_grid.setdefault(example.feature_grid, [])
        for patch in patches:
            merged = _merge_windows(patch.source, example.window)
            if _get_area(merged) <= _get_area(patch.source) + _get_area(example.window):
                patch.source = merged
                patch.examples.append(example)
                break
        else:
            patches.append(Patch(example.feature_grid, example.window, [example]))
    return [patch for patches in patches_by_grid.values() for patch in patches]


def _pack_patches(patches: list[Patch]) -> tuple[int, int]:
    """Sort `patches` by decreasing height, set each `target`, and return the batch's shape."""
    patches.sort(key=lambda patch: -_get_shape(patch.source)[0])
    sizes = [np.add(_get_shape(patch.source), 2 * _PADDING).tolist() for patch in patches]
    total_area = sum(height * width for height, width in sizes)
    min_width = max(max(width for _, width in sizes), math.isqrt(total_area) // 2)
    # Try widths from 1 to 4 times the minimum, and keep the layout with the smallest area.
    widths = [min_width + min_width * tenths // 10 for tenths in range(0, 31, 2)]
    layouts = (_pack_shelves(sizes, width) for width in widths)
    corners, shape = min(layouts, key=lambda layout: math.prod(layout[1]))
    for patch, (row, column) in zip(patches, corners, strict=True):
        rows, columns = patch.source
        shift = row + _PADDING - rows.start, column + _PADDING - columns.start
        patch.target = _shift_window(patch.source, shift)
    return shape


def _pack_shelves(
    sizes: list[list[int]], max_width: int
) -> tuple[list[tuple[int, int]], tuple[int, int]]:
    """Return each rectangle's first row and column, and the total shape, by next-fit packing."""
    corners = []
    row = column = 0
    row_count = column_count = 0
    for height, width in sizes:
        if column + width > max_width:
            row, column = row_count, 0
        corners.append((row, column))
        column += width
        row_count = max(row_count, row + height)
        column_count = max(column_count, column)
    return corners, (row_count, column_count)


def _copy_padded_features(features: Floats, patch: Patch) -> None:
    rows, columns = (slice(span.start - _PADDING, span.stop + _PADDING) for span in patch.target)
    source = patch.feature_grid.features[:, patch.source[0], patch.source[1]]
    padding = (0, 0), (_PADDING, _PADDING), (_PADDING, _PADDING)
    features[:, rows, columns] = np.pad(source, padding, mode="edge")


def _merge_windows(first: Window, second: Window) -> Window:
    rows, columns = (
        slice(min(first_span.start, second_span.start), max(first_span.stop, second_span.stop))
        for first_span, second_span in zip(first, second, strict=True)
    )
    return rows, columns


def _shift_window(window: Window, shift: Sequence[int]) -> Window:
    rows, columns = (
        slice(span.start + offset, span.stop + offset)
        for span, offset in zip(window, shift, strict=True)
    )
    return rows, columns


def _get_shape(window: Window) -> tuple[int, int]:
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


def _get_area(window: Window) -> int:
    return math.prod(_get_shape(window))
