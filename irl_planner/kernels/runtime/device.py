"""Chooses between the CPU and a CUDA GPU.

`auto` uses a GPU only for a job that `irl-planner check-device` found it correct and faster for.
At first use, that check runs in a child process, where a driver's crash or hang does no harm.
"""

import fcntl
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from irl_planner.core.errors import DeviceError, InputError
from irl_planner.kernels.runtime.device_report import (
    DeviceReport,
    Job,
    find_driver,
    get_cache_path,
    load_report,
    save_report,
)

_LOG = logging.getLogger(__name__)
CHECK_TIMEOUT = 600.0  # [s]; a first check compiles the kernels for both devices
_INTERRUPTED = (-signal.SIGINT, -signal.SIGTERM, 128 + signal.SIGINT)  # exit statuses
_CHECK_LOCK = threading.Lock()


def choose_device(requested: str, job: Job, workload: float) -> str:
    """Return "cpu" or "cuda" for `workload` of `job`, and log the reason.

    Args:
        requested: "auto", "cpu" or "cuda". Only "auto" falls back to the CPU.
        job: The kind of work.
        workload: Its size, in the unit that `Job` states.

    Raises:
        DeviceError: If "cuda" is requested and cannot be used.
    """
    if requested not in ("auto", "cpu", "cuda"):
        raise InputError(f"device is {requested!r}; expected auto, cpu or cuda")
    if requested == "cpu":
        return "cpu"
    if requested == "cuda":
        require_gpu()
        device, reason = "cuda", "device cuda was requested"
    else:
        device, reason = _choose_by_report(job, workload)
    processor = "GPU" if device == "cuda" else "CPU"
    _LOG.info("%s runs on the %s: %s.", job.value.capitalize(), processor, reason)
    return device


def require_gpu() -> None:
    """Raise a `DeviceError` that names what is missing, unless kernels run on a GPU."""
    if problem := find_gpu_problem():
        raise DeviceError(f"Device cuda cannot be used: {problem}. Fix that, or use device cpu.")


@cache
def find_gpu_problem() -> str | None:
    """Return why kernels cannot run on a GPU, or None if they can. It initialises the driver."""
    if find_driver() is None:
        return "no NVIDIA driver is installed"
    if find_spec("numba_cuda") is None:
        return "numba-cuda is not installed (pip install 'irl_planner[cuda]')"
    import torch

    if not torch.cuda.is_available():
        return f"torch {torch.__version__} finds no GPU"
    try:
        from irl_planner.kernels.runtime.cuda import check_kernels_run

        check_kernels_run()
    except Exception as error:  # a mismatch of driver, toolkit and GPU can raise anything
        return f"a test kernel fails ({type(error).__name__}: {error})"
    return None


def _choose_by_report(job: Job, workload: float) -> tuple[str, str]:
    if find_driver() is None:
        return "cpu", "no NVIDIA driver is installed"
    with _CHECK_LOCK:
        report = _get_report()
    if report.problem:
        return "cpu", f"{report.problem}; `irl-planner check-device` repeats the check"
    times = report.estimate_times(job, workload)
    if times is None:
        return "cpu", f"{report.gpu_name} was not timed for it"
    cpu_s, gpu_s = times
    if gpu_s < cpu_s:
        return "cuda", f"{report.gpu_name} is {cpu_s / gpu_s:.1f} times as fast as the CPU for it"
    return "cpu", f"it is {gpu_s / cpu_s:.1f} times as fast as {report.gpu_name} for this job"


@cache
def _get_report() -> DeviceReport:
    path = get_cache_path()
    if report := load_report(path):
        return report
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_name("check.lock").open("w") as lock:
            # Nodes start together, and two checks at once would distort each other's timings.
            fcntl.flock(lock, fcntl.LOCK_EX)
            return load_report(path) or _run_check(path)
    except OSError as error:
        failure = f"the GPU check cannot be stored ({error}); set XDG_CACHE_HOME"
        return DeviceReport("the GPU", failure=failure)


def _run_check(path: Path) -> DeviceReport:
    """Run the quick check in a child process, which writes its report to `path`."""
    _LOG.info("Checking the GPU against the CPU. This takes a few minutes, and is done once.")
    command = [sys.executable, "-m", "irl_planner", "check-device", "--quick", "--out", str(path)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
        )
        try:
            status = child.wait(CHECK_TIMEOUT)
        except subprocess.TimeoutExpired:
            failure = f"the GPU check did not finish within {CHECK_TIMEOUT:g} s"
        else:
            output.seek(0)
            last_line = output.read().strip().rpartition("\n")[2]
            failure = f"the GPU check ended with status {status} ({last_line or 'no output'})"
        finally:
            child.kill()  # without waiting: a process that hangs in the driver may never exit
    # A crash after the report was written, as the driver shuts down, is a failure too.
    report = load_report(path)
    if report is not None and child.returncode == (1 if report.problem else 0):
        return report
    report = DeviceReport("the GPU", failure=failure)
    if child.returncode not in _INTERRUPTED:
        save_report(report, path)
    return report
