"""Generates worlds that consist of one open hall."""

import math

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.sim.worlds.canvas import WALL_THICKNESS, Canvas
from irl_planner.sim.worlds.world import World

_AREA_PER_OBSTACLE = 11.0  # [m²]
_AREA_PER_PATCH = 50.0  # [m²] per grass patch
_OBSTACLE_SIDE_RANGE = (0.3, 1.6)  # [m]
_PATCH_DIAMETER_RANGE = (1.5, 3.5)  # [m]
_PILLAR_PROBABILITY = 0.4  # that an obstacle is an ellipse instead of a box
_TREE_DIAMETER = 1.6  # [m]
_ENDPOINT_WALL_DISTANCE = 1.5  # [m] from an end wall to the start or goal region


def build_clutter_world(canvas: Canvas) -> World:
    """Draw a hall on `canvas`, with boxes, pillars and grass patches at random positions."""
    rng = canvas.rng
    hall_size = _draw_hall(canvas)
    for _ in range(round(hall_size.prod() / _AREA_PER_OBSTACLE)):
        centre = rng.uniform(-hall_size / 2, hall_size / 2)
        angle = rng.uniform(0, math.pi)
        fill_shape = canvas.fill_ellipse if rng.random() < _PILLAR_PROBABILITY else canvas.fill_box
        length, width = rng.uniform(*_OBSTACLE_SIDE_RANGE, 2)
        fill_shape(canvas.free, canvas.make_box(centre, length, width, angle), False)
    for _ in range(round(hall_size.prod() / _AREA_PER_PATCH)):
        centre = rng.uniform(-hall_size / 2, hall_size / 2)
        angle = rng.uniform(0, math.pi)
        length, width = rng.uniform(*_PATCH_DIAMETER_RANGE, 2)
        canvas.fill_ellipse(canvas.grass, canvas.make_box(centre, length, width, angle), True)
    return canvas.build_world()


def build_tree_world(canvas: Canvas) -> World:
    """Draw a hall on `canvas`, with one tree midway along every trip. Both sides cost the same."""
    endpoint_x = _draw_hall(canvas)[0] / 2 - _ENDPOINT_WALL_DISTANCE
    canvas.fill_ellipse(canvas.free, canvas.make_box((0, 0), _TREE_DIAMETER, _TREE_DIAMETER), False)
    rooms = tuple(canvas.make_box((x, 0), 1.0, 0.5) for x in (-endpoint_x, endpoint_x))
    return canvas.build_world(rooms=rooms)


def _draw_hall(canvas: Canvas) -> Floats:
    """Mark the interior of the hall as free, and return its two side lengths [m]."""
    hall_size = np.subtract(canvas.size, 2 * WALL_THICKNESS)
    canvas.fill_box(canvas.free, canvas.make_box((0, 0), *hall_size), True)
    return hall_size
