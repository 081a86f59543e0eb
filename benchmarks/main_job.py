"""Run `train`, `evaluate`, `plan` and `drive` as commands, on one device and then on the CPU.

It prints each command's wall time and result, and fails if a command does.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

from demonstration_sets import ROBOT_RADIUS

from irl_planner import load_demos
from irl_planner.datasets.scenes import save_scene
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world


def write_generated_set(directory: Path) -> Path:
    """Write a train and a val scene of simulated drives to `directory`, and return it."""
    for split, seed in (("train", 0), ("val", 1)):
        world = make_world("corridors", seed)
        demonstrations = Operator(world, "right", seed).demonstrations(30)
        save_scene(directory / split / "corridors", world.map, demonstrations)
    return directory


def run_command(*arguments: object) -> tuple[float, str]:
    """Run `irl-planner` with `arguments`, and return its wall time [s] and its output."""
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "irl_planner", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - start_time, result.stdout.strip()


def run_job(data_directory: Path, output_directory: Path, device: str) -> None:
    """Train on `data_directory`/train on `device`, and plan and drive on its first val scene."""
    model, options = output_directory / f"{device}.model", ("--device", device)
    scene = min((data_directory / "val").glob("*/map.yaml")).parent
    start, goal = (f"{x},{y}" for x, y in load_demos(scene)[0].points[[0, -1]])
    on_map = model, "--map", scene / "map.yaml", "--out", output_directory / "path.csv"
    commands = {
        "train": (data_directory / "train", "--robot-radius", ROBOT_RADIUS, "--out", model),
        "evaluate": (model, data_directory / "val", "--json"),
        "plan": (*on_map, "--start", start, "--goal", goal, "--samples", 100),
        "drive": (*on_map, "--start", f"{start},0", "--goal", f"{goal},0"),
    }
    for name, arguments in commands.items():
        seconds, output = run_command(name, *arguments, *options)
        if name == "evaluate":
            output = str(json.loads(output)["planners"]["learned"])
        print(f"{device} {name}, {seconds:.1f} s: {output}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    parser.add_argument(
        "--data", type=Path, help="directory with train/ and val/ scenes (default: generated ones)"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        data_directory = arguments.data or write_generated_set(Path(temporary))
        for device in dict.fromkeys([arguments.device, "cpu"]):
            run_job(data_directory, Path(temporary), device)


if __name__ == "__main__":
    main()
