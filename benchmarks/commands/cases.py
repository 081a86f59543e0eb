"""The commands that the benchmarks `commands` and `cold` time, each in a new process.

This module imports no large library, because a child's peak memory starts at that of its parent.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

BENCHMARK_DIRECTORY = Path(__file__).resolve().parents[1]
HALL_RESOLUTION = 0.05  # [m] per cell of the hall map


class InputSize(NamedTuple):
    """The dimensions of one set of generated inputs."""

    name: str
    side_cells: int
    """Width and height of the hall map."""
    demonstration_count: int
    query_count: int
    sample_count: int
    point_count: int

    @property
    def map_label(self) -> str:
        """The size of the hall map, for a case name."""
        return f"{self.side_cells}² map"

    @property
    def scene_label(self) -> str:
        """The size of the scene, for a case name."""
        return f"{self.demonstration_count:,} demonstrations"

    @property
    def far_corner(self) -> tuple[float, float]:
        """The x, y [m] of the point 1 m inside the hall's corner opposite its origin."""
        coordinate = HALL_RESOLUTION * self.side_cells - 1
        return coordinate, coordinate


SMALL = InputSize("small", 400, 10, 10, 100, 10**5)
MEDIUM = InputSize("medium", 1265, 1000, 100, 1000, 10**6)
LARGE = InputSize("large", 4000, 10_000, 1000, 10_000, 10**7)
SIZES = (SMALL, MEDIUM, LARGE)
SIZE_BY_NAME = {size.name: size for size in SIZES}


@contextmanager
def generate_inputs(*sizes: InputSize) -> Iterator[Path]:
    """Yield a temporary directory with a model and a subdirectory of inputs for each of `sizes`.

    `sizes` must include `SMALL`, whose demonstrations train the model.
    """
    with tempfile.TemporaryDirectory() as directory:
        names = [size.name for size in sizes]
        time_python(["-m", "commands.inputs", directory, *names])
        yield Path(directory)


def list_commands(directory: Path, size: InputSize) -> dict[str, list]:
    """Return the arguments of `irl-planner` by case name, for the `size` inputs in `directory`."""
    inputs = directory / size.name
    outputs = directory / "out"
    model = directory / "model"
    scene = inputs / "scene"
    hall = inputs / "hall/map.yaml"
    far_x, far_y = size.far_corner
    first_query = (directory / "small/queries.csv").read_text().split()[1]
    _, start_x, start_y, goal_x, goal_y = first_query.split(",")

    on_hall = [model, "--map", hall]
    on_scene = [model, "--map", scene, "--out", outputs / "path.csv"]
    diagonal = ["--start", "1,1", "--goal", f"{far_x},{far_y}", "--out", outputs / "path.csv"]
    trip = ["--start", "1,1,0", "--goal", "9,9,0", "--out", outputs / "track.csv"]
    endpoints = ["--start", f"{start_x},{start_y}", "--goal", f"{goal_x},{goal_y}"]
    samples = [*endpoints, "--samples", size.sample_count]
    town = [inputs / "town.json", inputs / "routes.csv", "--out", outputs / "town.json"]
    queries = ["--queries", inputs / "queries.csv"]
    plot = ["--plot", outputs / "path.png"]
    report = ["--report", outputs / "report.html"]
    commands = {
        f"plan, {size.map_label}": ["plan", *on_hall, *diagonal],
        f"plan --plot, {size.map_label}": ["plan", *on_hall, *diagonal, *plot],
        f"plan --samples {size.sample_count}": ["plan", *on_scene, *samples],
        f"plan --queries, {size.query_count:,}": ["plan", *on_scene, *queries],
        f"drive, {size.map_label}": ["drive", *on_hall, *trip],
        f"export, {size.map_label}": ["export", *on_hall, "--out", outputs / "nav2"],
        f"inspect, {size.map_label}": ["inspect", hall],
        f"inspect, {size.scene_label}": ["inspect", scene],
        f"inspect, {size.point_count:,} points": ["inspect", inputs / "cloud.ply"],
        f"routes, {size.demonstration_count:,} trips": ["routes", *town],
        f"train, {size.scene_label}": ["train", scene, "--out", outputs / "model"],
        f"evaluate --report, {size.scene_label}": ["evaluate", model, scene, *report],
    }
    if size is SMALL:  # these take no input, so they run only once
        commands["--help"] = ["--help"]
        commands["demo"] = ["demo", "--out", outputs / "demo"]
    return commands


def time_command(arguments: list, cache_directory: Path | None = None) -> dict:
    """Return the metrics of `time_python` for `irl-planner` with `arguments`."""
    metrics, _ = time_python(["-m", "irl_planner", *arguments], cache_directory)
    return metrics


def time_entry_points(
    directory: Path, size: InputSize, cache_directory: Path | None = None
) -> list[dict]:
    """Return a row for each Python entry point, on the `size` inputs in `directory`."""
    _, output = time_python(["-m", "commands.entry_points", directory, size.name], cache_directory)
    return json.loads(output)


def time_python(arguments: list, cache_directory: Path | None = None) -> tuple[dict, str]:
    """Run `python` with `arguments`, and exit with its error output if it fails.

    Args:
        arguments: The command line after `python`. The modules of benchmarks/ are importable.
        cache_directory: Numba's cache directory, or None for the default.

    Returns:
        The wall time [s], CPU time [s] and peak memory [MB] by key, and the standard output.
    """
    import_paths = [str(BENCHMARK_DIRECTORY)]
    if inherited_paths := os.environ.get("PYTHONPATH"):
        import_paths.append(inherited_paths)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(import_paths)}
    if cache_directory:
        environment["NUMBA_CACHE_DIR"] = str(cache_directory)
    command = [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=BENCHMARK_DIRECTORY.parent, env=environment, stdout=stdout, stderr=stderr
        )
        _, status, usage = os.wait4(process.pid, 0)
        metrics = {
            "ours_s": time.perf_counter() - start_time,
            "cpu_s": usage.ru_utime + usage.ru_stime,
            "peak_mb": usage.ru_maxrss // 1024,
        }
        stdout.seek(0)
        stderr.seek(0)
        if status:
            raise SystemExit(f"{' '.join(command)} failed:\n{stderr.read()}")
        return metrics, stdout.read()
