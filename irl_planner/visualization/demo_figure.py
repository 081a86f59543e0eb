"""The demo's figure: the demonstrations beside the robot's drive on an unseen map."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from irl_planner.core.arrays import Floats
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.paths import resample_path
from irl_planner.planning.planner import Planner
from irl_planner.sim.worlds import World
from irl_planner.visualization.plots import (
    DEMONSTRATION_COLOUR,
    HIGH_COST_COLOUR,
    PLAN_COLOUR,
    draw_cost,
    draw_map,
    draw_paths,
)

_ARROW_SPACING = 4.5  # [m] along a driven track
_POINTS_PER_ARROW = 100  # resampled points from one arrowhead to the next
_LAYER_LABELS = {"slope": "slopes", "roughness": "rough ground"}


def make_demo_figure(
    training_world: World,
    demonstrations: Sequence[Demonstration],
    planner: Planner,
    tracks: Sequence[Floats],
    shortest_paths: Sequence[Floats],
) -> Figure:
    """Return a figure of two panels.

    The left shows `demonstrations` in `training_world`. The right shows the robot's `tracks` and
    the `shortest_paths`, each (N, 2) in the map frame [m], over the cost of `planner`.
    """
    figure = Figure((12.4, 5.5), layout="constrained")
    left, right = figure.subplots(1, 2)

    layer_colours = draw_map(left, training_world.map, list(training_world.map.layers))
    recorded = [demonstration.points for demonstration in demonstrations]
    draw_paths(left, recorded, DEMONSTRATION_COLOUR, "recorded drives", linewidths=0.8)
    _draw_arrowheads(left, recorded, DEMONSTRATION_COLOUR, 3 * _ARROW_SPACING, size=9)
    layer_handles = [
        Patch(color=colour, label=_LAYER_LABELS.get(name, name))
        for name, colour in layer_colours.items()
    ]
    if training_world.corridors:
        title = "An operator keeps right and off the grass"
    else:
        title = "An operator avoids slopes and rough ground"
    _add_title_and_legend(left, title, layer_handles)

    draw_cost(right, planner, annotate=False)
    draw_paths(right, shortest_paths, DEMONSTRATION_COLOUR, "shortest path", linestyles=":")
    draw_paths(right, tracks, PLAN_COLOUR, "driven", linewidths=2.2)
    _draw_arrowheads(right, tracks, PLAN_COLOUR, _ARROW_SPACING, size=15)
    x, y = tracks[0][[0, -1]].T
    right.scatter(x, y, s=45, c="white", edgecolors=PLAN_COLOUR, linewidths=2, zorder=4)
    cost_handle = Patch(color=HIGH_COST_COLOUR, label="high learned cost")
    _add_title_and_legend(
        right, "The robot does the same on a map it has never seen", [cost_handle]
    )
    return figure


def _draw_arrowheads(
    axes: Axes, paths: Sequence[Floats], colour: str, spacing: float, size: int
) -> None:
    """Draw an arrowhead of `size` [points] every `spacing` [m] along each of `paths`."""
    style = {
        "arrowstyle": "-|>",
        "color": colour,
        "mutation_scale": size,
        "linewidth": 0,
        "shrinkA": 0,
        "shrinkB": 0,
    }
    for path in paths:
        points = resample_path(path, spacing / _POINTS_PER_ARROW)
        stop = len(points) - _POINTS_PER_ARROW // 4
        for index in range(_POINTS_PER_ARROW // 2, stop, _POINTS_PER_ARROW):
            axes.annotate("", points[index + 3], points[index], arrowprops=style)


def _add_title_and_legend(axes: Axes, title: str, extra_handles: Sequence[Patch]) -> None:
    axes.set_axis_off()
    axes.set_title(title, fontsize=14, color=DEMONSTRATION_COLOUR)
    handles, _ = axes.get_legend_handles_labels()
    axes.legend(
        handles=[*handles, *extra_handles],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncol=4,
        frameon=False,
        fontsize=11,
    )
