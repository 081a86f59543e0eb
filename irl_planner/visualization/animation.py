"""Rendering of a simulated drive as an animated GIF."""

import math
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PolyCollection
from PIL import Image

from irl_planner.core.arrays import Floats
from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.grid_map import GridMap
from irl_planner.core.motion import transform_planar_points
from irl_planner.navigation.drive_result import DriveResult
from irl_planner.visualization.plots import (
    DEMONSTRATION_COLOUR,
    HIGH_COST_COLOUR,
    PLAN_COLOUR,
    SAMPLE_COLOUR,
    draw_map,
    make_figure,
    set_view_limits,
)

_MAX_FRAME_COUNT = 150
_FRAME_DURATION_MS = 80
_LAST_FRAME_DURATION_MS = 1500
_PALETTE_SIZE = 128  # colours per frame
_VIEW_MARGIN = 2.5  # [m] around the track and the plan
_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 24)  # [rad] of the vertices that outline a person
_UNIT_CIRCLE = np.column_stack([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)])


def save_animation(result: DriveResult, grid_map: GridMap, path: Path) -> None:
    """Write to `path` a GIF of the drive `result` on `grid_map`.

    Each frame shows the track, the plan, the controller's samples and the sensed obstacles.
    """
    view_points = result.track[:, 1:3]
    if result.plan is not None:
        view_points = np.vstack([view_points, result.plan.path])
    grid = grid_map.grid
    map_crop = grid_map.crop_window(grid.find_window_around(view_points, 3 * _VIEW_MARGIN))
    view_grid = grid.crop_window(grid.find_window_around(view_points, _VIEW_MARGIN))
    figure = make_figure(view_grid, width=8.0)
    canvas = FigureCanvasAgg(figure)
    axes = figure.add_subplot()
    draw_map(axes, map_crop, list(map_crop.layers))
    set_view_limits(axes, view_points, _VIEW_MARGIN)

    (plan,) = axes.plot([], [], "--", color=PLAN_COLOUR, linewidth=1.2, label="plan")
    (track,) = axes.plot([], [], color=DEMONSTRATION_COLOUR, linewidth=1.5, label="driven")
    samples = LineCollection([], colors=SAMPLE_COLOUR, linewidths=0.6, alpha=0.6, label="sampled")
    (sensed,) = axes.plot([], [], ".", color=HIGH_COST_COLOUR, markersize=3, label="not on the map")
    people = PolyCollection([], facecolors=HIGH_COST_COLOUR)
    robot = PolyCollection([], facecolors="white", edgecolors=DEMONSTRATION_COLOUR)
    for collection in (samples, people, robot):
        axes.add_collection(collection, autolim=False)
    title = axes.set_title("0 s")
    # "outside lower center" needs a newer Matplotlib than Ubuntu 24.04 has.
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncol=4, frameon=False)
    animated_artists = plan, samples, track, sensed, people, robot, title
    # The map is rendered once, and each frame is drawn on a copy of it.
    title.set_text(" ")
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)

    # Subsampling from the end keeps the final snapshot.
    stride = math.ceil(len(result.snapshots) / _MAX_FRAME_COUNT)
    frames = []
    for snapshot in reversed(result.snapshots[::-stride]):
        time, x, y, yaw, speed, _ = result.track[snapshot.track_index]
        if snapshot.plan is None:
            plan.set_data([], [])
        else:
            plan.set_data(*snapshot.plan.path.T)
        track.set_data(*result.track[: snapshot.track_index + 1, 1:3].T)
        samples.set_segments(list(snapshot.trajectories))
        sensed.set_data(*snapshot.obstacles.T)
        people.set_verts([person[:2] + person[2] * _UNIT_CIRCLE for person in snapshot.pedestrians])
        robot.set_verts(_compute_robot_polygons(result.outline, x, y, yaw))
        title.set_text(f"{time:.1f} s, {speed:.2f} m/s")
        canvas.restore_region(background)
        for artist in animated_artists:
            axes.draw_artist(artist)
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        frames.append(image.quantize(_PALETTE_SIZE, Image.Quantize.FASTOCTREE))
    durations = [_FRAME_DURATION_MS] * (len(frames) - 1) + [_LAST_FRAME_DURATION_MS]
    with write_atomically(Path(path)) as file:
        frames[0].save(
            file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0
        )


def _compute_robot_polygons(outline: Floats, x: float, y: float, yaw: float) -> list[Floats]:
    """Return the robot-frame `outline` and a heading line in the map frame, at the given pose."""
    heading_line = np.array([(0.0, 0.0), (outline[:, 0].max(), 0.0)])
    return [transform_planar_points((x, y, yaw), polygon) for polygon in (outline, heading_line)]
