"""Run every GPU test and benchmark in under 10 minutes, and write the results to one directory.

Each step is a process of its own, so a failure, crash or hang costs only that step. OUT gets a log
for each step, and `summary.md` with every step's status and the end of its output.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOTAL_TIMEOUT = 570.0  # [s]
STEP_TIMEOUT = 180.0  # [s]
SUMMARY_LINE_COUNT = 30

Steps = dict[str, list[str]]
"""The arguments of `python` for each step, by name."""


def list_phases(output_directory: Path, training_set: Path | None) -> list[Steps]:
    """Return groups of steps. Those in one group run concurrently, so timed steps run alone."""
    check = ["-m", "irl_planner", "check-device"]
    data = ["--data", str(training_set)] if training_set else []
    timed: Steps = {
        "check-device": [*check, "--out", str(output_directory / "check-device.json")],
        **{
            name: ["benchmarks/run.py", name, "--device", "cuda"]
            for name in ("mppi", "soft-solve", "sampling")
        },
        "main-job": ["benchmarks/main_job.py", "--device", "cuda", *data],
        "trips": [
            *("benchmarks/bench_trips.py", "--device", "cuda", "--trips", "20"),
            *("--robots", "diff_drive", "--traffic", "clear"),
        ],
    }
    device_tests = "test/cuda/test_device.py"
    # These also fill the kernel cache for the timed steps.
    untimed = {
        "tests": ["-m", "pytest", "-q", "--tb=short", "test/cuda", "--ignore", device_tests],
        "tests-device": ["-m", "pytest", "-q", "--tb=short", device_tests],
        "check-quick": [*check, "--quick", "--out", str(output_directory / "check-quick.json")],
    }
    return [untimed, *({name: arguments} for name, arguments in timed.items())]


def run_step(name: str, arguments: list[str], log_path: Path, deadline: float) -> tuple[bool, str]:
    """Run one step until it ends or times out. Return whether it passed, and its summary."""
    start_time = time.monotonic()
    timeout = min(STEP_TIMEOUT, deadline - start_time)
    if timeout <= 0:
        return False, f"## {name}: not run, as the time was up\n"
    python_path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    with log_path.open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-u", *arguments],
            cwd=ROOT,
            env={**os.environ, "PYTHONPATH": python_path},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = f"exit status {process.wait(timeout)}"
        except subprocess.TimeoutExpired:
            status = "timed out"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    tail = "\n".join(log_path.read_text(errors="replace").splitlines()[-SUMMARY_LINE_COUNT:])
    heading = f"## {name}: {status} after {time.monotonic() - start_time:.0f} s"
    return process.returncode == 0, f"{heading}\n\n```\n{tail}\n```\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT", help="output directory")
    parser.add_argument(
        "--data", type=Path, help="directory with train/ and val/ scenes (default: generated ones)"
    )
    parser.add_argument("--only", nargs="+", metavar="STEP", help="run only these steps")
    arguments = parser.parse_args()
    directory = arguments.out.resolve()
    phases = list_phases(directory, arguments.data and arguments.data.resolve())
    names = [name for phase in phases for name in phase]
    if unknown := set(arguments.only or ()) - set(names):
        parser.error(f"unknown step {min(unknown)}; expected some of {', '.join(names)}")
    directory.mkdir(parents=True, exist_ok=True)

    deadline, all_passed = time.monotonic() + TOTAL_TIMEOUT, True
    with (directory / "summary.md").open("w") as summary, ThreadPoolExecutor() as pool:
        for phase in phases:
            jobs = [
                pool.submit(run_step, name, step, directory / f"{name}.log", deadline)
                for name, step in phase.items()
                if name in (arguments.only or names)
            ]
            for job in jobs:
                passed, text = job.result()
                all_passed &= passed
                print(text, file=summary, flush=True)
                print(text, flush=True)
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
