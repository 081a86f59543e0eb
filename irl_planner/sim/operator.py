"""A simulated operator that keeps to one side, avoids bad ground and slows in narrow passages.

Its preferences are defined on the world's ground-truth geometry and searched with SciPy. They share
no code with the learner's features or planner, so a model reproduces them only by learning them.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.directions import STEP_LENGTHS, STEPS
from irl_planner.core.errors import InputError, PlanFailure, PlanningError
from irl_planner.core.paths import compute_arc_lengths, resample_path, trace_predecessors
from irl_planner.sim.steering import PurePursuit
from irl_planner.sim.worlds.world import ENDPOINT_MARGIN, SIDE_SIGNS, World

_SEARCH_SPACING = 0.1  # [m] between the nodes of the search graph
_PATH_SPACING = 0.05  # [m] between the points of a route

# Cost per metre, in addition to a base cost of 1.
_LANE_COST = 4.0  # times the squared deviation from the lane, in corridor half widths
_BAD_GROUND_COST = 12.0
_WALL_COST = 6.0  # at zero clearance

_LANE_OFFSET = 0.45  # preferred offset from a corridor's centre line, in half widths
_WALL_DECAY_LENGTH = 0.15  # [m] of clearance over which the wall cost falls by a factor of e
_BAD_GROUND_MARGIN = 0.3  # [m] beyond the footprint, at which the bad-ground cost reaches zero

_COST_NOISE_STD = 0.12  # of the log cost, drawn for each drive
_COST_NOISE_WAVELENGTH = 7.0  # [m]
_LATERAL_NOISE_STD = 0.05  # [m]
_LATERAL_NOISE_WAVELENGTH = 4.0  # [m]
_NOISE_COMPONENT_COUNT = 8  # sinusoids in a noise field
_SMOOTHING_STD = 0.3  # [m] of the Gaussian filter that rounds the corners of a route
_LIMIT_FILTER_SIZE = 9  # route points over which the displacement limit is smoothed

_ADVICE_STEPS = 4  # search steps to an advised point, which is about 0.5 m
_NARROW_WIDTH = 1.5  # [m] of a passage, at and below which the speed is lowest
_OPEN_WIDTH = 2.2  # [m] of a passage, from which the speed is the cruising speed
_NARROW_SPEED_FRACTION = 0.45  # of the cruising speed


class Operator:
    """Generates demonstrations in one world. Each has its own noise, from a seeded sequence."""

    def __init__(
        self,
        world: World,
        side: str | None = "right",
        seed: int = 0,
        *,
        robot_radius: float = 0.2,
        speed: float = 0.5,
        noise: float = 1.0,
    ) -> None:
        """Build the search graph of `world`.

        Args:
            side: The preferred side of a corridor: "right", "left" or None.
            seed: Seed of the noise and of the sampled trips.
            robot_radius: Radius [m] of the circular footprint.
            speed: Cruising speed [m/s] in open space.
            noise: Scale of the cost noise and the lateral noise; 0 disables both.
        """
        if side is not None and side not in SIDE_SIGNS:
            raise InputError(f"side is '{side}'; expected 'right', 'left' or None")
        self.world = world
        self.robot_radius = robot_radius
        self.speed = speed
        self.noise = noise
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        self._demonstration_count = 0
        self._node_positions, self._graph = _build_search_graph(world, side, robot_radius)
        self._node_tree = KDTree(self._node_positions)
        self._successors_by_goal: dict[int, Ints] = {}

    def plan_route(self, start: ArrayLike, goal: ArrayLike) -> Floats:
        """Return a noisy route from `start` to `goal` as (N, 3) map-frame x, y [m], speed [m/s]."""
        endpoints = np.array([np.asarray(point, float)[:2] for point in (start, goal)])
        start_node, goal_node = self._node_tree.query(endpoints)[1]
        cost_noise = self._sample_noise(self._node_positions, _COST_NOISE_WAVELENGTH)
        cost_scales = np.exp(_COST_NOISE_STD * self.noise * cost_noise)
        graph = self._graph.copy()
        graph.data *= cost_scales[graph.indices]
        _, predecessors = dijkstra(graph, indices=start_node, return_predecessors=True)
        if predecessors[goal_node] < 0 and start_node != goal_node:
            raise PlanningError(
                PlanFailure.NO_VALID_PATH,
                f"{self.world.map.name}: the simulated operator finds no path from {endpoints[0]} "
                f"to {endpoints[1]}",
            )
        waypoints = self._node_positions[trace_predecessors(predecessors, goal_node)[1:-1]]
        path = self._smooth_and_perturb(np.vstack([endpoints[0], waypoints, endpoints[1]]))
        return np.column_stack([path, self._compute_speeds(path)])

    def demonstrate(self, start: ArrayLike, goal: ArrayLike) -> Demonstration:
        """Return a drive from `start` to `goal`, with the times and yaws of perfect tracking."""
        route = self.plan_route(start, goal)
        points, speeds = route[:, :2], route[:, 2]
        grid_map = self.world.map
        name = f"{grid_map.name}/{self._seed}-{self._demonstration_count}"
        self._demonstration_count += 1
        times = np.cumsum(np.diff(compute_arc_lengths(points), prepend=0.0) / speeds)
        dx, dy = np.gradient(points, axis=0).T
        yaws = np.arctan2(dy, dx)
        return Demonstration(name, name, points, grid_map, grid_map, times, yaws, None, self.advise)

    def advise(self, points: Floats, goal: Floats) -> Floats:
        """Return the noise-free (M, 2) steering targets from the (M, 2) `points` toward `goal`."""
        goal_node = int(self._node_tree.query(goal)[1])
        if goal_node not in self._successors_by_goal:
            _, successors = dijkstra(self._graph.T, indices=goal_node, return_predecessors=True)
            self._successors_by_goal[goal_node] = np.where(successors < 0, goal_node, successors)
        nodes = self._node_tree.query(points)[1]
        for _ in range(_ADVICE_STEPS):
            nodes = self._successors_by_goal[goal_node][nodes]
        return np.asarray(self._node_positions[nodes])

    def demonstrations(self, count: int) -> list[Demonstration]:
        """Return the demonstrations of `count` random trips in the world."""
        seed = int(self._rng.integers(2**32))
        trips = self.world.sample_trips(count, seed, clearance=self.robot_radius + ENDPOINT_MARGIN)
        return [self.demonstrate(start, goal) for start, goal in trips]

    def make_steering(self, start: ArrayLike, goal: ArrayLike) -> PurePursuit:
        """Return a controller that drives a differential robot from `start` to `goal`."""
        return PurePursuit(self.plan_route(start, goal))

    def _sample_noise(self, positions: Floats, wavelength: float) -> Floats:
        """Return (N,) smooth noise with unit variance at the (N, D) `positions` [m]."""
        count = _NOISE_COMPONENT_COUNT
        frequencies = self._rng.normal(0, 2 * math.pi / wavelength, (positions.shape[1], count))
        phases = positions @ frequencies + self._rng.uniform(0, 2 * math.pi, count)
        return np.asarray(np.sin(phases).sum(axis=1) * math.sqrt(2 / count))

    def _smooth_and_perturb(self, waypoints: Floats) -> Floats:
        """Round the corners of a path and add lateral noise, as far as its clearance allows."""
        path = resample_path(waypoints, _PATH_SPACING)
        arc_lengths = compute_arc_lengths(path)
        unit_noise = self._sample_noise(arc_lengths[:, None], _LATERAL_NOISE_WAVELENGTH)
        lateral_noise = _LATERAL_NOISE_STD * self.noise * unit_noise
        sigma = _SMOOTHING_STD / _PATH_SPACING
        smoothed = ndimage.gaussian_filter1d(path, sigma, axis=0, mode="nearest")
        displacements = smoothed + lateral_noise[:, None] * _compute_left_normals(smoothed) - path

        clearances = self.world.clearance[self.world.map.grid.to_indices(path)] - self.robot_radius
        scales = np.clip((clearances - _SEARCH_SPACING) / (np.hypot(*displacements.T) + 1e-9), 0, 1)
        scales = _smooth_upper_bound(scales, _LIMIT_FILTER_SIZE)
        endpoint_distances = np.minimum(arc_lengths, arc_lengths[-1] - arc_lengths)
        scales *= np.minimum(endpoint_distances / (2 * _SMOOTHING_STD), 1)  # the endpoints stay
        return resample_path(path + scales[:, None] * displacements, _PATH_SPACING)

    def _compute_speeds(self, path: Floats) -> Floats:
        """Return the (N,) speeds [m/s], from the shortest wall-to-wall chord through each point."""
        ranges = np.arange(1, _OPEN_WIDTH / _PATH_SPACING) * _PATH_SPACING
        directions = STEPS / STEP_LENGTHS[:, None]
        ray_offsets = ranges[:, None, None, None] * directions[:, None]
        is_free = ~self.world.map.blocked[self.world.map.grid.to_indices(path + ray_offsets)]
        free_ranges = np.logical_and.accumulate(is_free).sum(axis=0) * _PATH_SPACING
        # The second half of the directions is opposite to the first half.
        widths = free_ranges.reshape(2, -1, len(path)).sum(axis=0).min(axis=0)
        fractions = np.interp(widths, (_NARROW_WIDTH, _OPEN_WIDTH), (_NARROW_SPEED_FRACTION, 1.0))
        points_per_metre = round(1 / _PATH_SPACING)
        return np.asarray(self.speed * _smooth_upper_bound(fractions, points_per_metre))


def _smooth_upper_bound(bounds: Floats, size: int) -> Floats:
    """Smooth the (N,) `bounds` over `size` samples, keeping their local minima."""
    return np.asarray(ndimage.uniform_filter1d(ndimage.minimum_filter1d(bounds, size), size))


def _compute_left_normals(path: Floats) -> Floats:
    dx, dy = np.gradient(path, axis=0).T
    return np.asarray(np.column_stack([-dy, dx]) / (np.hypot(dx, dy)[:, None] + 1e-12))


def _build_search_graph(
    world: World, side: str | None, robot_radius: float
) -> tuple[Floats, sparse.csr_matrix]:
    """Return the (N, 2) collision-free node positions [m], and the (N, N) edge costs."""
    grid = world.map.grid
    stride = max(1, round(_SEARCH_SPACING / grid.resolution))
    clearance = world.clearance - robot_radius
    # A knight's move must not cut a corner, so every node needs one step of extra clearance.
    is_node = clearance[::stride, ::stride] >= stride * grid.resolution
    cells = np.argwhere(is_node)
    positions = grid.to_world(cells[:, ::-1] * stride + 0.5)
    map_indices = tuple(cells.T * stride)
    node_costs = 1 + _WALL_COST * np.exp(-clearance[map_indices] / _WALL_DECAY_LENGTH)
    if world.bad_ground is not None and world.bad_ground.any():
        distances = ndimage.distance_transform_edt(~world.bad_ground)[map_indices] * grid.resolution
        proximity = np.clip(1 - distances / (_BAD_GROUND_MARGIN + robot_radius), 0, 1)
        node_costs += _BAD_GROUND_COST * proximity

    # Both are zero outside corridors, so that no lane cost applies there.
    corridor_axes = np.zeros_like(positions)
    lateral_offsets = np.zeros(len(positions))
    if side is not None:
        for corridor in world.corridors:
            inside = corridor.contains_points(positions)
            corridor_axes[inside] = corridor.axes[0]
            half_width = corridor.width / 2
            lateral_offsets[inside] = corridor.to_local(positions[inside])[:, 1] / half_width
    lane_offset = _LANE_OFFSET * SIDE_SIGNS[side or "right"]

    padding = 2  # cells; the longest component of a step
    node_indices = np.full(np.add(is_node.shape, 2 * padding), -1)
    node_indices[tuple(cells.T + padding)] = np.arange(len(cells))
    edges = []
    for step in STEPS:
        neighbours = node_indices[tuple((cells + step[::-1]).T + padding)]
        (tails,) = np.nonzero(neighbours >= 0)
        heads = neighbours[tails]
        moves = positions[heads] - positions[tails]
        axial_moves = (moves * corridor_axes[tails]).sum(axis=1)
        lane_errors = np.abs(np.sign(axial_moves) * lateral_offsets[tails] - lane_offset)
        lane_costs = _LANE_COST * lane_errors**2 * np.abs(axial_moves)
        edges.append((node_costs[tails] * np.hypot(*moves.T) + lane_costs, tails, heads))
    costs, tails, heads = (np.concatenate(arrays) for arrays in zip(*edges, strict=True))
    node_count = len(positions)
    return positions, sparse.csr_matrix((costs, (tails, heads)), shape=(node_count, node_count))
