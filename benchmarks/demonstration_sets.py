"""The layout and the metric of the sets of real demonstrations.

DATA/demos/SET/train/ and DATA/demos/SET/val/ hold scenes. The metric is the modified Hausdorff
distance from a demonstration to the plan between its endpoints.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from irl_planner import Planner
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import PlanningError
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.model.cost_source import CostSource
from irl_planner.planning.demonstration_planner import DemonstrationPlanner

ROBOT_RADIUS = 0.15  # [m]
FAILURE_PENALTY = 1.0  # [m] added to the distance of the straight line if there is no plan


def add_set_options(parser: argparse.ArgumentParser) -> None:
    """Add the data directory and --sets to `parser`."""
    parser.add_argument("data", type=Path, help="directory with demos/SET/{train,val}/")
    parser.add_argument("--sets", nargs="+", help="names of the sets (default: all)")


def list_set_directories(arguments: argparse.Namespace) -> list[Path]:
    """Return the directory of each set that the parsed `arguments` select."""
    root = arguments.data / "demos"
    if not root.is_dir():
        raise SystemExit(f"{root} is not a directory; expected DATA/demos/SET/{{train,val}}/")
    if arguments.sets:
        return [root / name for name in arguments.sets]
    return sorted(path for path in root.iterdir() if path.is_dir())


def compute_distances(
    model: CostSource,
    demonstrations: Sequence[Demonstration],
    plan_method: Callable = Planner.plan,
    map_function: Callable = map,
) -> tuple[list[float], int]:
    """Plan between the endpoints of each of `demonstrations`, and compare the two paths.

    Args:
        model: The cost to plan on.
        demonstrations: Those on one map share a planner if they are consecutive.
        plan_method: `Planner.plan`, or `Planner.cheapest` for a cost that was not learned.
        map_function: `map`, or a parallel equivalent.

    Returns:
        The distance [m] for each demonstration, and the number of failed plans.
    """

    def score_plan(job: tuple[Planner, Demonstration]) -> tuple[float, bool]:
        planner, demonstration = job
        endpoints = demonstration.points[[0, -1]]
        try:
            path = plan_method(planner, *endpoints).path
        except PlanningError:
            straight_line_distance = compute_modified_hausdorff(endpoints, demonstration.points)
            return straight_line_distance + FAILURE_PENALTY, True
        return compute_modified_hausdorff(path, demonstration.points), False

    get_planner = DemonstrationPlanner(model).get_planner
    jobs = ((get_planner(demonstration.map), demonstration) for demonstration in demonstrations)
    distances, failures = zip(*map_function(score_plan, jobs), strict=True)
    return list(distances), sum(failures)
