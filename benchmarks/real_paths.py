"""Train on real demonstrations, and measure the distance from plans to held-out demonstrations.

DATA/demos/SET/{train,val}/ hold scenes. A failed plan scores as the straight line plus 1 m.
"""

import argparse
import logging
import resource
import sys
import time
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

import numpy as np
from demonstration_sets import (
    ROBOT_RADIUS,
    add_set_options,
    compute_distances,
    list_set_directories,
)
from training_options import add_training_options, get_training_overrides

from irl_planner import load_demos, train

HEADER = (
    "| set | demonstrations | distance [m] | by seed | failed | training [s] | peak so far [GB] |\n"
    + "|---" * 7
    + "|"
)


def evaluate_set(directory: Path, subset_size: int, seed_count: int, overrides: dict) -> str:
    """Return the Markdown row for the set in `directory`.

    Each of `seed_count` models trains with the settings `overrides` on `subset_size` random
    demonstrations of the train split, or on all if that is 0, and is scored on the val split.
    """
    training_set = load_demos(directory / "train")
    validation_set = load_demos(directory / "val")
    mean_distances, training_times = [], []
    total_failure_count = 0
    for seed in range(seed_count):
        indices = np.random.default_rng(seed).permutation(len(training_set))
        if subset_size:
            indices = indices[:subset_size]
        subset = [training_set[index] for index in sorted(indices)]
        start_time = time.perf_counter()
        model = train(subset, robot_radius=ROBOT_RADIUS, seed=seed, **overrides)
        training_times.append(time.perf_counter() - start_time)
        distances, failure_count = compute_distances(model, validation_set)
        mean_distances.append(np.mean(distances))
        total_failure_count += failure_count
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    cells = [
        directory.name,
        str(len(subset)),
        f"{np.mean(mean_distances):.3f}",
        " ".join(f"{distance:.3f}" for distance in mean_distances),
        str(total_failure_count),
        f"{np.mean(training_times):.0f}",
        f"{peak_gb:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_set_options(parser)
    parser.add_argument(
        "--counts", type=int, nargs="+", default=[0], help="training set sizes; 0 means all"
    )
    add_training_options(parser)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    overrides = get_training_overrides(arguments)
    directories = list_set_directories(arguments)
    print(HEADER)
    for directory in directories:
        for subset_size in arguments.counts:
            print(evaluate_set(directory, subset_size, arguments.seeds, overrides), flush=True)


if __name__ == "__main__":
    main()
