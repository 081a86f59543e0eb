"""Time the Python entry points in the order of a user's script, and print the rows as JSON.

Usage: `python -m commands.entry_points DIRECTORY SIZE`, on a directory from `commands.inputs`.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import irl_planner as api
from commands.cases import SIZE_BY_NAME, InputSize


def measure_entry_points(directory: Path, size: InputSize) -> list[dict]:
    """Return a row for each entry point, on the `size` inputs in `directory`."""
    rows = []
    inputs = directory / size.name
    start, goal = (1, 1), size.far_corner

    def time_twice(name: str, input_label: str, function: Callable):
        """Append a row and return the result. The first call also imports and loads kernels."""
        durations = []
        for _ in range(2):
            result = None  # frees the first result, which would raise the peak memory
            start_time = time.perf_counter()
            result = function()
            durations.append(time.perf_counter() - start_time)
        rows.append(
            {
                "case": f"{name}, {input_label}",
                "ours_s": durations[1],
                "first_call_s": durations[0],
                "peak_so_far_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
            }
        )
        return result

    hall = time_twice("load_map", size.map_label, lambda: api.load_map(inputs / "hall"))
    model = time_twice("load_model", "net", lambda: api.load_model(directory / "model"))
    planner = time_twice("Planner()", size.map_label, lambda: api.Planner(model, hall))
    time_twice("Planner.plan", size.map_label, lambda: planner.plan(start, goal))
    time_twice("Planner.sample", size.map_label, lambda: planner.sample(start, goal, 100))
    changed_hall = replace(hall, occupancy=hall.occupancy.copy())
    changed_hall.occupancy[100:110, 100:110] = 100  # one new obstacle
    time_twice("Planner.updated", size.map_label, lambda: planner.updated(changed_hall))
    time_twice("load_demos", size.scene_label, lambda: api.load_demos(inputs / "scene"))
    return rows


if __name__ == "__main__":
    print(json.dumps(measure_entry_points(Path(sys.argv[1]), SIZE_BY_NAME[sys.argv[2]])))
