"""`irl-planner check-device`: proves a GPU against the CPU, and times both.

`kernel_cases` compares every GPU computation with the CPU's. `job_cases` times whole jobs, which is
what `auto` chooses a device by.
"""

import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from numba import config

from irl_planner.core.progress import ProgressCallback, ignore_progress
from irl_planner.device_check.job_cases import JobCase, list_job_cases
from irl_planner.device_check.kernel_cases import KernelCase, list_kernel_cases
from irl_planner.kernels.runtime.device import require_gpu
from irl_planner.kernels.runtime.device_report import DeviceReport, JobTiming, KernelResult

_QUICK_DURATION = 0.1  # [s] for which each case is repeated on each device
_FULL_DURATION = 1.0


def check_device(quick: bool = False, progress: ProgressCallback = ignore_progress) -> DeviceReport:
    """Compare the GPU with the CPU and, if they agree, time each job on both.

    `quick` selects smaller inputs and fewer repetitions. In Numba's CUDA simulator, the inputs are
    tiny and no job is timed.

    Raises:
        DeviceError: If there is no usable GPU.
    """
    is_simulated = bool(config.ENABLE_CUDASIM)  # type: ignore[attr-defined]
    start_time = time.perf_counter()
    if not is_simulated:
        require_gpu()
    startup_s = time.perf_counter() - start_time
    gpu_name = "the CUDA simulator" if is_simulated else torch.cuda.get_device_name()
    duration = _QUICK_DURATION if quick else _FULL_DURATION

    kernels, kernel_cases = [], list_kernel_cases(quick)
    for index, kernel_case in enumerate(kernel_cases):
        progress("comparing kernels", index, len(kernel_cases))
        kernels.append(compare_kernel(kernel_case, 0.0 if is_simulated else duration))

    timings = []
    if not is_simulated and all(result.agrees for result in kernels):
        job_cases = list_job_cases(quick)
        for index, job_case in enumerate(job_cases):
            progress("timing jobs", index, len(job_cases))
            timings.append(time_job(job_case, duration))
    return DeviceReport(gpu_name, kernels, timings, startup_s)


def compare_kernel(case: KernelCase, duration: float) -> KernelResult:
    """Run `case` on both devices, and then time it on each for about `duration` [s]."""
    try:
        run_on_cpu, run_on_gpu = case.prepare("cpu"), case.prepare("cuda")
        error = case.measure_error(run_on_gpu(), run_on_cpu())
        cpu_s = _measure_median_time(run_on_cpu, duration)
        gpu_s = _measure_median_time(run_on_gpu, duration)
    except Exception as failure:  # the remaining cases still help to locate the fault
        return KernelResult(
            case.name, case.tolerance, failure=f"{type(failure).__name__}: {failure}"
        )
    return KernelResult(case.name, case.tolerance, error, cpu_s, gpu_s)


def time_job(case: JobCase, duration: float) -> JobTiming:
    """Time `case` on each device for about `duration` [s], after one run that compiles it."""
    seconds = {}
    for device in ("cpu", "cuda"):
        run = case.prepare(device)
        run()
        seconds[device] = _measure_median_time(run, duration)
    return JobTiming(case.job.value, case.workload, seconds["cpu"], seconds["cuda"])


def _measure_median_time(run: Callable[[], Any], duration: float) -> float:
    times, deadline = [], time.perf_counter() + duration
    while (start_time := time.perf_counter()) < deadline:
        run()
        times.append(time.perf_counter() - start_time)
    return statistics.median(times) if times else math.nan
