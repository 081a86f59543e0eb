"""`train` on generated demonstrations, at two sizes. On a GPU, the peer is the same run on the CPU.

Quality is the mean distance from plan to demonstration on a held-out world.
"""

import time
from pathlib import Path

import numpy as np
from demonstration_sets import compute_distances

from irl_planner import train
from irl_planner.core.demonstration import Demonstration
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world

DEVICES = ("cpu", "cuda")
WORLD_COUNTS = (20, 2)  # training worlds of each case
DEMONSTRATIONS_PER_WORLD = 100


def run_benchmark(device: str, data_directory: Path | None) -> list[dict]:
    """Return a row with the training time on `device` and the distance, for each size."""
    test_set = make_demonstrations(0)
    sets_by_world = [make_demonstrations(seed) for seed in range(1, max(WORLD_COUNTS) + 1)]
    device_by_role = {"ours": device}
    if device != "cpu":
        device_by_role["peer"] = "cpu"
    rows = []
    for world_count in WORLD_COUNTS:
        training_set = [demo for demos in sets_by_world[:world_count] for demo in demos]
        row = {"case": f"{len(training_set)} demonstrations", "peer": "our CPU path"}
        for role, training_device in device_by_role.items():
            train(training_set[:2], steps=1, device=training_device)  # compiles the kernels
            start_time = time.perf_counter()
            model = train(training_set, device=training_device)
            row[f"{role}_s"] = time.perf_counter() - start_time
            distances, _ = compute_distances(model, test_set)
            row[f"{role}_distance_m"] = float(np.mean(distances))
        rows.append(row)
    return rows


def make_demonstrations(seed: int) -> list[Demonstration]:
    """Return demonstrations that keep right in the corridor world generated from `seed`."""
    operator = Operator(make_world("corridors", seed), "right", seed)
    return operator.demonstrations(DEMONSTRATIONS_PER_WORLD)
