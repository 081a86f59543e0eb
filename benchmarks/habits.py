"""Train on 10 demonstrations of a simulated habit, and measure it on unseen, rotated worlds.

For each seed there is one training and three unseen worlds: upright, with a rotated origin, and
with the layout skewed against the raster. Ten trips on each are planned in both directions.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

import numpy as np
from training_options import add_training_options, get_training_overrides

from irl_planner import Planner, train
from irl_planner.model.baselines import ShortestPath
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world

WORLD_TYPE_BY_HABIT = {"right": "corridors", "left": "corridors", "terrain": "terrain"}
ORIENTATIONS = {"upright": {}, "rotated origin": {"yaw": 2.0}, "skewed": {"skew": 0.6}}
"""The options for `make_world` of each unseen world."""


def measure_habit(habit: str, seed: int, overrides: dict) -> str:
    """Return the Markdown row for `habit` and `seed`, trained with the settings `overrides`."""
    world_type = WORLD_TYPE_BY_HABIT[habit]
    side = None if habit == "terrain" else habit
    demonstrations = Operator(make_world(world_type, seed), side, seed).demonstrations(10)
    model = train(demonstrations, seed=seed, device="cpu", **overrides)
    baseline = ShortestPath(model.robot_radius, model.resolution)
    side_fractions = []
    bad_ground_length = 0.0
    baseline_bad_ground_length = 0.0
    for number, options in enumerate(ORIENTATIONS.values(), 1):
        world = make_world(world_type, 100 * number + seed, **options)
        trips = world.sample_trips(10, seed)
        trips += [(goal, start) for start, goal in trips]
        planner = Planner(model, world.map, device="cpu")
        baseline_planner = Planner(baseline, world.map, device="cpu")
        paths = [planner.plan(start, goal).path for start, goal in trips]
        baseline_paths = [baseline_planner.cheapest(start, goal).path for start, goal in trips]
        side_fractions.append(world.compute_side_fraction(paths, side or "right"))
        bad_ground_length += world.measure_bad_ground(paths)
        baseline_bad_ground_length += world.measure_bad_ground(baseline_paths)
    reduction = 1 - bad_ground_length / baseline_bad_ground_length
    cells = ["" if np.isnan(fraction) else f"{fraction:.1%}" for fraction in side_fractions]
    cells += [f"{bad_ground_length:.1f}", f"{baseline_bad_ground_length:.1f}", f"{reduction:.0%}"]
    return f"| {habit} | {seed} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("habits", nargs="+", choices=WORLD_TYPE_BY_HABIT)
    add_training_options(parser)
    arguments = parser.parse_args()
    overrides = get_training_overrides(arguments)
    headings = ["habit", "seed", *ORIENTATIONS]
    headings += ["bad ground [m]", "shortest path's [m]", "reduction"]
    print(f"| {' | '.join(headings)} |")
    print("|---" * len(headings) + "|")
    for habit in arguments.habits:
        for seed in range(arguments.seeds):
            print(measure_habit(habit, seed, overrides), flush=True)


if __name__ == "__main__":
    main()
