"""Generates rooms with grass patches, connected by corridors, some of which have doors."""

import math
from itertools import product

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.sim.worlds.canvas import WALL_THICKNESS, Canvas
from irl_planner.sim.worlds.world import World

Node = tuple[int, int]
"""The x and y index of a room or a junction on the layout's grid."""

# Ranges [m] of uniform distributions.
_ROOM_SIDE_RANGE = (6.0, 7.4)
_CORRIDOR_WIDTH_RANGE = (2.2, 3.0)
_DOOR_WIDTH_RANGE = (1.3, 1.6)
_GRASS_DIAMETER_RANGE = (1.5, 3.0)

_GRASS_WALL_DISTANCE = 1.3  # [m], at least
_PATCHES_PER_ROOM = 2
_NODE_SPACING = 9.0  # [m], approximately
_MIN_LONG_SIDE = 18.0  # [m] of the layout
_MIN_SHORT_SIDE = 9.0  # [m] of the layout
_BORDER = _ROOM_SIDE_RANGE[1] / 2 + 2 * WALL_THICKNESS  # [m] from the outer nodes to the boundary
_DOOR_PROBABILITY = 0.4  # where a corridor enters a room
_LOOP_PROBABILITY = 0.4  # of each link that is not in the spanning tree


def build_corridor_world(canvas: Canvas) -> World:
    """Draw rooms and junctions on `canvas` in a checkerboard pattern, and connect them."""
    if max(canvas.size) < _MIN_LONG_SIDE or min(canvas.size) < _MIN_SHORT_SIDE:
        raise InputError(
            f"size {canvas.size} m is too small for the world 'corridors'; expected at least "
            f"({_MIN_LONG_SIDE:g}, {_MIN_SHORT_SIDE:g})"
        )
    rng = canvas.rng
    # For each axis, the positions and the corridor widths of the grid lines that cross it.
    positions = [_sample_line_positions(side, rng) for side in canvas.size]
    widths = [rng.uniform(*_CORRIDOR_WIDTH_RANGE, len(lines)) for lines in positions]
    nodes = list(product(range(len(positions[0])), range(len(positions[1]))))
    parity = rng.integers(2) if len(nodes) > 3 else 0
    rooms = [node for node in nodes if sum(node) % 2 == parity or len(nodes) == 2]
    centres = {(i, j): np.array([positions[0][i], positions[1][j]]) for i, j in nodes}
    extents = {(i, j): np.array([widths[0][i], widths[1][j]]) for i, j in nodes}
    extents.update({node: rng.uniform(*_ROOM_SIDE_RANGE, 2) for node in rooms})
    boxes = {node: canvas.make_box(centres[node], *extents[node]) for node in nodes}
    for box in boxes.values():
        canvas.fill_box(canvas.free, box, True)
    for node in rooms:
        _add_grass_patches(canvas, centres[node], extents[node])

    corridors = []
    for first, second in _sample_links(nodes, rng):
        axis = 1 if first[0] == second[0] else 0
        direction = np.eye(2)[axis]
        angle = axis * math.pi / 2
        width = widths[1 - axis][first[1 - axis]]
        endpoints = []
        for node, outward in ((first, direction), (second, -direction)):
            endpoint = centres[node] + outward * extents[node] / 2
            has_door = node in rooms and rng.random() < _DOOR_PROBABILITY
            opening_width = rng.uniform(*_DOOR_WIDTH_RANGE) if has_door else width
            opening = canvas.make_box(endpoint, 3 * WALL_THICKNESS, opening_width, angle)
            canvas.fill_box(canvas.free, opening, True)
            endpoints.append(endpoint + outward * WALL_THICKNESS if has_door else endpoint)
        corridor = canvas.make_box(np.mean(endpoints, axis=0), math.dist(*endpoints), width, angle)
        canvas.fill_box(canvas.free, corridor, True)
        corridors.append(corridor)
    return canvas.build_world(tuple(corridors), tuple(boxes[node] for node in rooms))


def _sample_line_positions(side_length: float, rng: np.random.Generator) -> Floats:
    """Return the layout coordinates [m] at which the grid lines cross one axis."""
    half_span = side_length / 2 - _BORDER
    count = max(1, round(2 * half_span / _NODE_SPACING + 0.7))
    positions = np.linspace(-half_span, half_span, count) if count > 1 else np.zeros(1)
    positions[1:-1] += rng.uniform(-1.0, 1.0, len(positions[1:-1]))
    return positions


def _sample_links(nodes: list[Node], rng: np.random.Generator) -> list[tuple[Node, Node]]:
    """Return a random spanning tree of neighbouring `nodes`, plus some links that close loops."""
    components = DisjointSet(nodes)
    candidates = [
        ((i, j), neighbour)
        for i, j in nodes
        for neighbour in ((i + 1, j), (i, j + 1))
        if neighbour in components
    ]
    links = []
    for index in rng.permutation(len(candidates)):
        is_tree_link = components.merge(*candidates[index])
        if is_tree_link or rng.random() < _LOOP_PROBABILITY:
            links.append(candidates[index])
    return links


def _add_grass_patches(canvas: Canvas, room_centre: Floats, room_extent: Floats) -> None:
    for _ in range(_PATCHES_PER_ROOM):
        length, width = canvas.rng.uniform(*_GRASS_DIAMETER_RANGE, 2)
        max_offset = (room_extent - max(length, width)) / 2 - _GRASS_WALL_DISTANCE
        centre = room_centre + canvas.rng.uniform(-max_offset, max_offset)
        patch = canvas.make_box(centre, length, width, canvas.rng.uniform(0, math.pi))
        canvas.fill_ellipse(canvas.grass, patch, True)
