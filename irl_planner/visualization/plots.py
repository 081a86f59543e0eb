"""Plots of maps, costs and paths in the map frame.

They do not use pyplot, so they need no display and keep no global state.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, LogNorm, to_rgba
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Affine2D, Transform

from irl_planner.core.arrays import Bools, Floats
from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.cost_field import CostField
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.learners.methods import METHODS
from irl_planner.model.cost_source import CostSource
from irl_planner.model.model import Model
from irl_planner.planning.planner import Planner
from irl_planner.visualization.direction_arrows import select_direction_arrows

DEMONSTRATION_COLOUR = "#111827"
PLAN_COLOUR = "#1d4ed8"
BASELINE_COLOUR = "#7c8594"
SAMPLE_COLOUR = "#0891b2"
HIGH_COST_COLOUR = "#f0875a"

NOVELTY_THRESHOLD = 0.5
"""Cells with a higher novelty are hatched as out of distribution."""

_UNKNOWN_COLOUR = "#eceef1"
_OBSTACLE_COLOUR = "#374151"
_ARROW_COLOUR = "#4b5563"
_LAYER_COLOURS = ("#4caf6d", "#b08050", "#9b7fd1", "#e6c229", "#e57fb0", "#5fb7d4")
_BLOCKED_COLOUR_MAP = ListedColormap([_UNKNOWN_COLOUR, _OBSTACLE_COLOUR])
_COST_COLOUR_MAP = LinearSegmentedColormap.from_list(
    "cost", ["#ffffff", "#fde9b8", "#f8bd80", HIGH_COST_COLOUR]
)

# Classes of map cells, in the order in which they take precedence when a map is downsampled.
_FREE_CLASS = 0
_UNKNOWN_CLASS = 1
_OBSTACLE_CLASS = 2

_TERRAIN_LAYERS = ("slope", "roughness")
_TERRAIN_VALUE_RANGE = (0.22, 0.7)  # of a terrain layer, from transparent to its full colour
_SATURATION_PERCENTILE = 99.5  # of the cost ratios, at which the colour scale ends
_MIN_COST_RATIO = 1.5  # that the colour scale spans
_MIN_ARROW_SPACING = 0.6  # [m]
_MAX_ARROWS_PER_SIDE = 55  # along the longer side of a map
_PLOT_RASTER_SIZE = 1500  # [cells] per side, towards which larger rasters are downsampled
_MAX_DRAWN_SAMPLES = 300  # sampled paths in a plan plot


def make_figure(grid: Grid, width: float = 9.0) -> Figure:
    """Return a figure of `width` [inches] whose height suits the aspect ratio of `grid`."""
    extent_x, extent_y = np.ptp(grid.compute_corners(), axis=0)
    height = np.clip(0.82 * width * extent_y / extent_x, 2, width) + 1
    return Figure((width, height), layout="constrained")


def draw_map(axes: Axes, grid_map: GridMap, layers: Sequence[str] = ()) -> dict[str, str]:
    """Draw the obstacles and unknown space of `grid_map` over its named `layers`.

    Returns:
        The colour of each layer that was drawn, by name.
    """
    min_value, max_value = 0.0, 1.0
    if set(_TERRAIN_LAYERS) <= set(layers):  # a point cloud's other layers would hide these
        layers = _TERRAIN_LAYERS
        min_value, max_value = _TERRAIN_VALUE_RANGE
    layer_colours = dict(zip(layers, _LAYER_COLOURS, strict=False))
    grid, stride = _downsample_grid(grid_map.grid)

    axes.set_facecolor(_UNKNOWN_COLOUR)  # so that the area outside the map does not look free
    rows, columns = grid.shape
    background = Rectangle((0, 0), columns, rows, color="white", linewidth=0, zorder=-1)
    background.set_transform(_make_cell_transform(axes, grid))
    axes.add_artist(background)
    for name, colour in layer_colours.items():
        colour_map = LinearSegmentedColormap.from_list(
            name, [to_rgba(colour, 0), to_rgba(colour, 0.8)]
        )
        layer = grid_map.layers[name][::stride, ::stride]
        _draw_raster(axes, grid, layer, cmap=colour_map, vmin=min_value, vmax=max_value)
    _draw_blocked_cells(axes, grid_map, grid, stride)
    set_view_limits(axes, grid_map.grid.compute_corners())
    axes.set(aspect="equal", xlabel="x [m]", ylabel="y [m]")
    return layer_colours


def draw_cost(axes: Axes, planner: Planner, *, annotate: bool = True) -> None:
    """Draw the map of `planner`, each cell's minimum cost over directions, and direction arrows.

    If `annotate`, add a colour bar and hatch the out-of-distribution cells.
    """
    field, map_grid = planner.field, planner.map.grid
    map_free_mask = planner.squared_clearance >= (planner.robot_radius / map_grid.resolution) ** 2
    grid, stride = _downsample_grid(field.grid)
    centres = grid.compute_centres()
    is_collision_free = map_free_mask[map_grid.to_indices(centres)]

    costs = field.values[::stride, ::stride].min(axis=2)
    ratios = costs / costs[is_collision_free].min(initial=costs.max())
    max_ratio = _MIN_COST_RATIO
    if is_collision_free.any():
        saturation_ratio = float(np.percentile(ratios[is_collision_free], _SATURATION_PERCENTILE))
        max_ratio = max(saturation_ratio, max_ratio)
    image = _draw_raster(axes, grid, ratios, cmap=_COST_COLOUR_MAP, norm=LogNorm(1, max_ratio))
    if annotate:
        _add_colour_bar(axes, image)
        if field.novelty is not None:
            is_novel = field.novelty[::stride, ::stride] > NOVELTY_THRESHOLD
            _hatch_novel_cells(axes, centres, is_collision_free & is_novel)
    draw_map(axes, planner.map)
    _draw_direction_arrows(axes, field, map_grid, map_free_mask)


def format_cost_caveat(model: CostSource) -> str:
    """Return the caveat for a plot of the cost of `model`; empty if its plans follow that cost."""
    if not isinstance(model, Model) or model.policy is None:
        return ""
    method = METHODS.get(model.metadata.get("settings", {}).get("method"))
    if method is not None and not method.cost:
        return "The plans come from a policy. Its method learns no cost, so this cost is unrelated."
    return "The plans come from a policy, not from this cost."


def draw_paths(
    axes: Axes,
    paths: Sequence[Floats],
    colour: str,
    label: str,
    *,
    mark_endpoints: bool = False,
    **style: Any,
) -> None:
    """Draw (N, 2) map-frame `paths` [m] with one legend `label`; `style` is for `LineCollection`.

    If `mark_endpoints`, each start gets a hollow marker and each goal a filled one.
    """
    if not len(paths):
        return
    lines = LineCollection([path[:, :2] for path in paths], colors=colour, label=label, **style)
    axes.add_collection(lines, autolim=False)
    if mark_endpoints:
        for index, face_colour in ((0, "white"), (-1, colour)):
            x, y = np.array([path[index, :2] for path in paths]).T
            axes.scatter(x, y, s=26, facecolors=face_colour, edgecolors=colour, zorder=3)


def add_legend(axes: Axes, column_count: int = 3) -> None:
    """Add a legend of `column_count` columns above `axes`, if any artist has a label."""
    handles, _ = axes.get_legend_handles_labels()
    if handles:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncol=column_count, frameon=False)


def set_view_limits(axes: Axes, points: Floats, margin: float = 0.0) -> None:
    """Set the limits of `axes` to the bounding box of (N, 2) `points` plus `margin` [m]."""
    min_x, min_y = points.min(axis=0) - margin
    max_x, max_y = points.max(axis=0) + margin
    axes.set(xlim=(min_x, max_x), ylim=(min_y, max_y))


def save_figure(figure: Figure, path: Path, dpi: int = 130) -> None:
    """Write `figure` to `path` as a PDF or SVG if the suffix says so, and as a PNG otherwise."""
    suffix = path.suffix.lower()[1:]
    with write_atomically(path) as file:
        figure.savefig(file, format=suffix if suffix in ("pdf", "svg") else "png", dpi=dpi)


def save_plan_plot(
    path: str | Path, planner: Planner, plans: Sequence[Floats], samples: Sequence[Floats] = ()
) -> None:
    """Write to `path` a plot of `plans` and `samples`, each (N, 2), over the cost of `planner`."""
    figure = make_figure(planner.map.grid)
    axes = figure.add_subplot()
    draw_cost(axes, planner)
    stride = len(samples) // _MAX_DRAWN_SAMPLES + 1
    draw_paths(axes, samples[::stride], SAMPLE_COLOUR, "samples", linewidths=0.6, alpha=0.25)
    draw_paths(axes, plans, PLAN_COLOUR, "plan", mark_endpoints=True, linewidths=1.8)
    add_legend(axes)
    if caveat := format_cost_caveat(planner.model):
        figure.suptitle(caveat, fontsize="medium")
    save_figure(figure, Path(path))


def _downsample_grid(grid: Grid) -> tuple[Grid, int]:
    """Return `grid` at about the resolution of a plot, and the stride [cells] that gives it."""
    stride = max(1, max(grid.shape) // _PLOT_RASTER_SIZE)
    return grid.to_resolution(grid.resolution * stride), stride


def _draw_blocked_cells(axes: Axes, grid_map: GridMap, grid: Grid, stride: int) -> None:
    classes = np.full(grid_map.grid.shape, _FREE_CLASS, np.uint8)
    classes[grid_map.blocked] = _UNKNOWN_CLASS
    classes[grid_map.blocked & (grid_map.occupancy > 0)] = _OBSTACLE_CLASS
    for axis in range(2):  # max pooling keeps thin walls visible
        classes = np.maximum.reduceat(classes, np.arange(0, classes.shape[axis], stride), axis)
    _draw_raster(
        axes,
        grid,
        np.ma.masked_equal(classes, _FREE_CLASS),
        cmap=_BLOCKED_COLOUR_MAP,
        vmin=_UNKNOWN_CLASS,
        vmax=_OBSTACLE_CLASS,
        zorder=1,
    )


def _add_colour_bar(axes: Axes, image: AxesImage) -> None:
    bar = axes.figure.colorbar(image, ax=axes, shrink=0.7, label="cost relative to the minimum")
    bar.ax.yaxis.set_major_locator(LogLocator(subs=(1, 1.2, 1.5, 2, 3, 5, 7)))
    bar.ax.yaxis.set_major_formatter(FormatStrFormatter("%g×"))
    bar.ax.yaxis.set_minor_formatter(NullFormatter())


def _hatch_novel_cells(axes: Axes, centres: Floats, is_novel: Bools) -> None:
    if is_novel.any() and min(is_novel.shape) > 1:
        axes.contourf(*centres.T, is_novel.T, levels=(0.5, 1.5), colors="none", hatches=["////"])
        axes.fill([], [], fill=False, hatch="////", label="out of distribution")


def _draw_direction_arrows(
    axes: Axes, field: CostField, map_grid: Grid, is_drawable: Bools
) -> None:
    longer_side = max(field.grid.shape) * field.grid.resolution
    spacing = max(longer_side / _MAX_ARROWS_PER_SIDE, _MIN_ARROW_SPACING)
    arrows = select_direction_arrows(field, map_grid, is_drawable, spacing)
    if not len(arrows.centres):
        return
    x, y = arrows.centres.T
    dx, dy = arrows.vectors.T
    axes.quiver(
        x,
        y,
        dx,
        dy,
        units="xy",
        scale=1,
        pivot="middle",
        width=0.09 * arrows.spacing,
        color=_ARROW_COLOUR,
        alpha=0.75 * arrows.strengths,
    )


def _make_cell_transform(axes: Axes, grid: Grid) -> Transform:
    """Return the transform from the cell coordinates of `grid` to display coordinates."""
    x, y, yaw = grid.origin
    return Affine2D().scale(grid.resolution).rotate(yaw).translate(x, y) + axes.transData


def _draw_raster(axes: Axes, grid: Grid, raster: Any, **style: Any) -> AxesImage:
    extent = (0, grid.shape[1], 0, grid.shape[0])
    transform = _make_cell_transform(axes, grid)
    return axes.imshow(raster, origin="lower", extent=extent, transform=transform, **style)
