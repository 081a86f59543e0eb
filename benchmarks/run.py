"""Run one benchmark, or all quick ones, and print our time beside the peer's.

A benchmark is a module that defines `run_benchmark(device, data_directory)`. That function returns
or yields one dict for each case, the headline case first. A row has the keys `case` and `ours_s`,
`peer` and `peer_s` if the case has a peer, and any further metrics. Rows are printed as they come.
A module that supports a GPU sets `DEVICES`, which defaults to `("cpu",)`.
"""

import argparse
import json
import sys
from pathlib import Path
from types import ModuleType

sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

from irl_planner.core.errors import IrlPlannerError
from irl_planner.kernels.runtime.device import find_gpu_problem, require_gpu

QUICK_BENCHMARKS = ("mppi", "plan", "sampling", "search", "soft-solve", "terrain", "tick")
SLOW_BENCHMARKS = ("cold", "commands", "import", "nodes", "train", "trips")
"""These take minutes, so they run only when named."""

STANDARD_KEYS = ("case", "ours_s", "peer", "peer_s")
"""The keys of a row that have a column. All others go into the notes."""
HEADER = (
    "| benchmark | case | ours | peer | peer's time | peer / ours | notes |\n" + "|---" * 7 + "|"
)


def import_benchmark(name: str) -> ModuleType:
    """Return the module of the benchmark `name`.

    The imports are deferred because `cold`, `commands` and `import` measure the peak memory of
    child processes, which would otherwise include the libraries of all other benchmarks.
    """
    match name:
        case "cold":
            from commands import cold as benchmark
        case "commands":
            from commands import warm as benchmark
        case "import":
            from system import bag_import as benchmark
        case "mppi":
            from algorithms import mppi as benchmark
        case "nodes":
            from system import nodes as benchmark
        case "plan":
            from algorithms import plan as benchmark
        case "sampling":
            from algorithms import sampling as benchmark
        case "search":
            from algorithms import search as benchmark
        case "soft-solve":
            from algorithms import soft_solve as benchmark
        case "terrain":
            from system import terrain as benchmark
        case "tick":
            import bench_tick as benchmark
        case "train":
            from system import training as benchmark
        case "trips":
            import bench_trips as benchmark
        case _:
            raise ValueError(f"benchmark {name!r} has no module in import_benchmark()")
    return benchmark


def format_cells(row: dict) -> list[str]:
    """Return the table cells of `row`, from the column "case" to the column "notes"."""
    our_seconds = row["ours_s"]
    peer_cells = ["", "", ""]
    if peer_seconds := row.get("peer_s"):
        ratio = peer_seconds / our_seconds
        peer_cells = [row["peer"], format_duration(peer_seconds), f"{ratio:.3g}"]
    notes = (
        f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}"
        for key, value in row.items()
        if key not in STANDARD_KEYS
    )
    return [row["case"], format_duration(our_seconds), *peer_cells, ", ".join(notes)]


def format_duration(seconds: float) -> str:
    """Return `seconds` with three significant digits, in s or ms."""
    return f"{seconds:.3g} s" if seconds >= 1.0 else f"{seconds * 1e3:.3g} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "name",
        nargs="?",
        choices=sorted(QUICK_BENCHMARKS + SLOW_BENCHMARKS),
        help=f"benchmark to run (default: {', '.join(QUICK_BENCHMARKS)})",
    )
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="cpu")
    parser.add_argument(
        "--data", type=Path, help="directory with maps/, clouds/ and demos/; adds real-data cases"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args()
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"--data {arguments.data} is not a directory")
    device = arguments.device
    if device == "auto":
        device = "cpu" if find_gpu_problem() else "cuda"
    elif device == "cuda":
        require_gpu()

    def print_table_line(line: str) -> None:
        if not arguments.json:
            print(line, flush=True)
        elif sys.stderr.isatty():
            print(line, file=sys.stderr, flush=True)

    results = {}
    print_table_line(HEADER)
    for name in [arguments.name] if arguments.name else QUICK_BENCHMARKS:
        benchmark = import_benchmark(name)
        devices = getattr(benchmark, "DEVICES", ("cpu",))
        if device not in devices:
            if arguments.name:
                parser.error(f"{name} does not support --device {device}; use {devices[0]}")
            continue
        rows = []
        for row in benchmark.run_benchmark(device, arguments.data):
            print_table_line(f"| {name} | {' | '.join(format_cells(row))} |")
            rows.append(row)
        results[name] = {**rows[0], "device": device, "cases": rows}
    if arguments.json:
        print(json.dumps(results[arguments.name] if arguments.name else results, default=float))


if __name__ == "__main__":
    try:
        main()
    except IrlPlannerError as error:
        sys.exit(str(error))
