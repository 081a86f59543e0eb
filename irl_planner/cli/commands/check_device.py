"""Compare every GPU computation with the CPU's, and time both.

The exit status is 1 if there is no usable GPU or any result disagrees. `--device auto` then chooses
by this result, until the GPU, its driver or the kernels change.
"""

import argparse
import logging
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from irl_planner.cli.progress_bar import open_progress_bar
from irl_planner.core.errors import DeviceError

if TYPE_CHECKING:
    from irl_planner.kernels.runtime.device_report import DeviceReport


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `check-device` to `parser`."""
    parser.add_argument("--quick", action="store_true", help="use smaller inputs")
    parser.add_argument(
        "--out", type=Path, metavar="JSON", help="write the report here, and not to auto's cache"
    )


def run_command(arguments: argparse.Namespace) -> int:
    """Run the check, store its report and print it. Return 0 if the GPU agrees with the CPU."""
    from irl_planner.device_check import check_device
    from irl_planner.kernels.runtime.device_report import DeviceReport, get_cache_path, save_report

    path = arguments.out or get_cache_path()
    logging.getLogger("irl_planner").setLevel(logging.WARNING)  # each job would log its device
    try:
        with open_progress_bar() as progress:
            report = check_device(arguments.quick, progress)
    except DeviceError as error:
        report = DeviceReport("the GPU", failure=str(error).rstrip("."))
    _print_report(report)
    save_report(report, path)
    if report.problem:
        print(f"irl-planner check-device: {report.problem}", file=sys.stderr)
        return 1
    print(f"\nAll results on {report.gpu_name} agree with the CPU's. The report is in {path}")
    return 0


def _print_report(report: "DeviceReport") -> None:
    if report.kernels:
        print(f"{'computation':<22}{'error':>9}{'tolerance':>11}{'CPU':>12}{'GPU':>12}")
    for result in report.kernels:
        verdict = "agrees" if result.agrees else f"DISAGREES {result.failure}".rstrip()
        print(
            f"{result.name:<22}{result.error:>9.1e}{result.tolerance:>11.0e}"
            f"{_format_time(result.cpu_s)}{_format_time(result.gpu_s)}  {verdict}"
        )
    if report.timings:
        print(f"\n{'job':<22}{'workload':>20}{'CPU':>12}{'GPU':>12}")
        for timing in report.timings:
            times = _format_time(timing.cpu_s) + _format_time(timing.gpu_s)
            print(f"{timing.job:<22}{timing.workload:>20,}{times}")
        print(f"Starting the GPU takes {report.startup_s:.1f} s in each process.")


def _format_time(seconds: float) -> str:
    text = "-" if math.isnan(seconds) else f"{seconds * 1e3:,.3f} ms"
    return f"{text:>12}" if len(text) < 12 else f" {text}"
