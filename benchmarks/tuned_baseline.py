"""Tune a hand-designed cost map on real demonstrations, as a baseline for the learned cost.

    cost = 1 + gain · exp(-decay · clearance) + Σ weight[layer] · layer

The clearance [m] is that of the robot's footprint. Layer weights may be negative. The search
minimises the mean modified Hausdorff distance of the cheapest paths on DATA/demos/SET/train:

1. Nelder-Mead runs from the shortest path, from Nav2's default gain and decay, and from the best
   of a seeded Sobol sample. It uses unsmoothed lattice paths, which are fast to find.
2. Those results and the two baselines are ranked with `Planner.cheapest`, and a short Nelder-Mead
   run with that planner refines the best.

Only the final parameters are scored on DATA/demos/SET/val, beside the shortest path and Nav2's
default costs. All three are planned with `Planner.cheapest` at the resolution of the maps.
"""

import argparse
import logging
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

import numpy as np
from demonstration_sets import (
    ROBOT_RADIUS,
    add_set_options,
    compute_distances,
    list_set_directories,
)
from scipy import ndimage, optimize
from scipy.stats import qmc

from irl_planner import Planner, load_demos
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import IrlPlannerError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.kernels.lattice import Lattice, Query, open_moves
from irl_planner.kernels.runtime.threads import map_in_parallel
from irl_planner.kernels.search import cheapest_path
from irl_planner.model.baselines import Nav2Default, ShortestPath

NAV2_GAIN = 2.0  # cost_travel_multiplier of Smac 2D
NAV2_DECAY = 3.0  # [1/m] cost_scaling_factor of the inflation layer
GAIN_RANGE = (0.0, 1000.0)
DECAY_RANGE = (0.05, 30.0)  # [1/m]
WEIGHT_RANGE = (-0.9, 1000.0)
MIN_COST = 0.05  # keeps the cost positive where layers with negative weights overlap

MAX_DEMONSTRATION_COUNT = 600  # a larger split is subsampled, to bound the search time
WINDOW_MARGIN = 60  # [cells] around a demonstration that its first-stage path may use
SOBOL_POINT_COUNT = 64  # random starting points, of which the best is used
COARSE_STEP = 1.0  # initial simplex edge of the first stage, in the logarithmic coordinates
FINE_STEP = 0.2  # the same for the second stage
COARSE_EVALUATIONS = 25  # per parameter and starting point
FINE_EVALUATIONS = 5  # per parameter

HEADER = (
    "| set | shortest [m] | Nav2 [m] | tuned [m] | on train: shortest, Nav2, tuned [m] | failed "
    "| parameters | search [s] |\n" + "|---" * 8 + "|"
)

Objective = Callable[[Sequence[float]], float]
"""From a point of a `SearchSpace` to a mean distance [m]."""


@cache
def compute_clearance(grid_map: GridMap) -> np.ndarray:
    """Return the (rows, columns) float32 clearance [m] of the footprint; inf without obstacles.

    As in Nav2, distances run between cell centres, and the edge of `grid_map` is no obstacle.
    """
    if not grid_map.blocked.any():
        return np.full(grid_map.grid.shape, np.inf, np.float32)
    distances = grid_map.grid.resolution * ndimage.distance_transform_edt(~grid_map.blocked)
    return np.maximum(distances - ROBOT_RADIUS, 0).astype(np.float32)


@dataclass(frozen=True, eq=False)
class TunedCost(ShortestPath):
    """An inflation cost plus a weighted sum of the map's layers."""

    gain: float = 0.0
    decay: float = NAV2_DECAY
    """[1/m]"""
    layer_weights: dict[str, float] = field(default_factory=dict)

    def compute_cost_ratios(self, grid_map: GridMap) -> np.ndarray:
        """Return the (rows, columns) float32 cost of each cell of `grid_map`."""
        cost = 1 + self.gain * np.exp(-self.decay * compute_clearance(grid_map))
        for name, weight in self.layer_weights.items():
            cost += weight * grid_map.layers[name]
        return np.maximum(cost, MIN_COST)

    def format_parameters(self) -> str:
        """Return the parameters that affect the cost, as one line."""
        parameters = {"gain": self.gain, "decay": self.decay} if self.gain else {}
        parameters |= self.layer_weights
        return ", ".join(f"{name} {value:.3g}" for name, value in parameters.items())


class SearchSpace:
    """The parameters that matter on the maps of `demonstrations`, in logarithmic coordinates.

    A point holds log(1 + gain) and log(decay) if any map has obstacles, then log(1 + weight) for
    each layer.
    """

    def __init__(self, demonstrations: Sequence[Demonstration]) -> None:
        maps = {demonstration.map for demonstration in demonstrations}
        self.resolution = min(grid_map.grid.resolution for grid_map in maps)
        self.has_obstacles = any(grid_map.blocked.any() for grid_map in maps)
        self.layer_names = sorted(demonstrations[0].map.layers)
        bounds = [np.log1p(GAIN_RANGE), np.log(DECAY_RANGE)] if self.has_obstacles else []
        bounds += [np.log1p(WEIGHT_RANGE) for _ in self.layer_names]
        self.bounds = np.array(bounds)
        """(parameters, 2) lower and upper limits."""

    def make_point(self, gain: float, decay: float) -> tuple[float, ...]:
        """Return the point with `gain` and `decay` [1/m] whose layer weights are 0."""
        inflation = (np.log1p(gain), np.log(decay)) if self.has_obstacles else ()
        return (*inflation, *(0.0 for _ in self.layer_names))

    def make_cost(self, point: Sequence[float]) -> TunedCost:
        """Return the cost at `point`."""
        gain, decay = 0.0, NAV2_DECAY
        if self.has_obstacles:
            gain, decay = float(np.expm1(point[0])), float(np.exp(point[1]))
            point = point[2:]
        weights = dict(zip(self.layer_names, np.expm1(point).tolist(), strict=True))
        return TunedCost(
            ROBOT_RADIUS, self.resolution, gain=gain, decay=decay, layer_weights=weights
        )


class LatticeScorer:
    """Approximates `score_cost` on `demonstrations` with unsmoothed lattice paths."""

    def __init__(self, demonstrations: Sequence[Demonstration]) -> None:
        self._moves: dict[GridMap, np.ndarray] = {}
        self._queries: dict[GridMap, list[tuple[Query, Demonstration]]] = defaultdict(list)
        for demonstration in demonstrations:
            grid_map = demonstration.map
            grid = grid_map.grid
            if grid_map not in self._moves:
                self._moves[grid_map] = open_moves(compute_clearance(grid_map) > 0)
            start, goal = np.column_stack(grid.to_indices(demonstration.points[[0, -1]]))
            window = grid.find_window_around(demonstration.points, WINDOW_MARGIN * grid.resolution)
            self._queries[grid_map].append((Query(start, goal, window), demonstration))

    def compute_mean_distance(self, cost: TunedCost) -> float:
        """Return the mean distance [m] of the cheapest lattice paths under `cost`.

        Demonstrations without a path are left out. Which those are does not depend on `cost`.
        """
        jobs = []
        for grid_map, queries in self._queries.items():
            lattice = Lattice(cost.compute_cost_ratios(grid_map)[..., None], self._moves[grid_map])
            jobs += [(lattice, query, demonstration) for query, demonstration in queries]
        return float(np.nanmean(list(map_in_parallel(self._compute_distance, jobs))))

    @staticmethod
    def _compute_distance(job: tuple[Lattice, Query, Demonstration]) -> float:
        lattice, query, demonstration = job
        result = cheapest_path(lattice, query)
        if result is None:
            return np.nan
        cells, _ = result
        grid = demonstration.map.grid
        path = grid.to_world(cells[:, ::-1] + 0.5)
        return compute_modified_hausdorff(path, demonstration.points, grid.resolution)


def score_cost(cost: ShortestPath, demonstrations: Sequence[Demonstration]) -> tuple[float, int]:
    """Return the mean distance [m] of `Planner.cheapest` under `cost`, and the failure count."""
    distances, failure_count = compute_distances(
        cost, demonstrations, Planner.cheapest, map_in_parallel
    )
    return float(np.mean(distances)), failure_count


def run_nelder_mead(
    objective: Objective,
    start: Sequence[float],
    bounds: np.ndarray,
    step: float,
    evaluations_per_parameter: int,
) -> tuple[float, ...]:
    """Return the best point within `bounds`, from a simplex with edges of `step` at `start`."""
    simplex = np.vstack([start, np.add(start, step * np.eye(len(start)))])
    options = {"initial_simplex": simplex, "maxfev": evaluations_per_parameter * len(start)}
    result = optimize.minimize(
        lambda point: objective(tuple(point)),
        start,
        method="Nelder-Mead",
        bounds=bounds,
        options=options,
    )
    return tuple(result.x)


def tune_cost(demonstrations: Sequence[Demonstration], seed: int) -> TunedCost:
    """Return the cost whose cheapest paths are closest to `demonstrations`.

    `seed` selects the Sobol sample, and the subset if there are over `MAX_DEMONSTRATION_COUNT`.
    """
    space = SearchSpace(demonstrations)
    if len(space.bounds) == 0:  # without obstacles or layers, the cost is uniform
        return space.make_cost(())
    indices = np.random.default_rng(seed).permutation(len(demonstrations))[:MAX_DEMONSTRATION_COUNT]
    subset = [demonstrations[index] for index in sorted(indices)]
    scorer = LatticeScorer(subset)

    @cache
    def estimate_distance(point: tuple[float, ...]) -> float:
        return scorer.compute_mean_distance(space.make_cost(point))

    @cache
    def measure_distance(point: tuple[float, ...]) -> float:
        mean_distance, _ = score_cost(space.make_cost(point), subset)
        return mean_distance

    baselines = [space.make_point(0.0, NAV2_DECAY), space.make_point(NAV2_GAIN, NAV2_DECAY)]
    unit_sample = qmc.Sobol(len(space.bounds), seed=seed).random(SOBOL_POINT_COUNT)
    sample = qmc.scale(unit_sample, space.bounds[:, 0], space.bounds[:, 1])
    best_sampled = min(map(tuple, sample), key=estimate_distance)
    candidates = [
        run_nelder_mead(estimate_distance, start, space.bounds, COARSE_STEP, COARSE_EVALUATIONS)
        for start in (*baselines, best_sampled)
    ]
    best = min((*baselines, *candidates), key=measure_distance)
    best = run_nelder_mead(measure_distance, best, space.bounds, FINE_STEP, FINE_EVALUATIONS)
    return space.make_cost(best)


def evaluate_set(directory: Path, seed: int) -> str:
    """Tune on the train split of the set in `directory` with `seed`; return the Markdown row."""
    training_set = load_demos(directory / "train")
    start_time = time.perf_counter()
    tuned = tune_cost(training_set, seed)
    search_time = time.perf_counter() - start_time

    validation_set = load_demos(directory / "val")
    costs = (
        ShortestPath(ROBOT_RADIUS, tuned.resolution),
        Nav2Default(ROBOT_RADIUS, tuned.resolution),
        tuned,
    )
    training_scores = [score_cost(cost, training_set) for cost in costs]
    validation_scores = [score_cost(cost, validation_set) for cost in costs]
    compute_clearance.cache_clear()
    cells = [
        directory.name,
        *(f"{distance:.3f}" for distance, _ in validation_scores),
        ", ".join(f"{distance:.3f}" for distance, _ in training_scores),
        str(sum(failure_count for _, failure_count in validation_scores)),
        tuned.format_parameters(),
        f"{search_time:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_set_options(parser)
    parser.add_argument("--seed", type=int, default=0, help="seed of the search")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    directories = list_set_directories(arguments)
    print(HEADER)
    for directory in directories:
        print(evaluate_set(directory, arguments.seed), flush=True)


if __name__ == "__main__":
    try:
        main()
    except IrlPlannerError as error:
        sys.exit(str(error))
