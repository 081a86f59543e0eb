"""What `irl-planner check-device` measured on a GPU, and the cache file that keeps it."""

import ctypes
import hashlib
import json
import math
import os
from dataclasses import asdict, dataclass, field
from enum import Enum
from importlib import metadata
from pathlib import Path

import numpy as np

from irl_planner.core.atomic_write import write_atomically
from irl_planner.kernels.runtime.cache import INLINED_PACKAGES, compute_source_digest

_DRIVER_LIBRARY = "libcuda.so.1"
_GPU_PACKAGES = (*INLINED_PACKAGES, "control", "model")
_GPU_LIBRARIES = ("numba", "numba-cuda", "torch")


class Job(str, Enum):
    """A kind of work for which `auto` chooses a device. Each has its own unit of workload."""

    TRAINING = "training"
    """Its workload is the number of training steps."""
    PLANNING = "planning"
    """Its workload is the number of map cells."""
    CONTROL = "control"
    """Its workload is the number of samples times the number of time steps."""


@dataclass(frozen=True)
class KernelResult:
    """One GPU computation, compared with the CPU's on the same inputs."""

    name: str
    tolerance: float
    error: float = math.nan
    cpu_s: float = math.nan
    gpu_s: float = math.nan
    failure: str = ""
    """The exception that it raised, if any."""

    @property
    def agrees(self) -> bool:
        """Whether the GPU's result is within the tolerance of the CPU's."""
        return self.error <= self.tolerance


@dataclass(frozen=True)
class JobTiming:
    """The time of one job on each device."""

    job: str
    workload: float
    cpu_s: float
    gpu_s: float


@dataclass(frozen=True)
class DeviceReport:
    """The result of checking one GPU."""

    gpu_name: str
    kernels: list[KernelResult] = field(default_factory=list)
    timings: list[JobTiming] = field(default_factory=list)
    """In ascending order of workload for each job."""
    startup_s: float = 0.0
    """The time that a process takes to start using the GPU."""
    failure: str = ""
    """Why the check did not finish, if it did not."""

    @property
    def problem(self) -> str:
        """Why the GPU must not be used, or "" if it passed."""
        names = [result.name for result in self.kernels if not result.agrees]
        if names:
            return f"{self.gpu_name} disagrees with the CPU in {', '.join(names)}"
        return self.failure

    def estimate_times(self, job: Job, workload: float) -> tuple[float, float] | None:
        """Return the CPU's and the GPU's time [s] for `workload` of `job`; None if not timed.

        Times are interpolated between the measured workloads, and proportional beyond the largest.
        """
        timings = [timing for timing in self.timings if timing.job == job]
        if not timings:
            return None
        workloads = [timing.workload for timing in timings]
        scale = max(workload / workloads[-1], 1.0)
        cpu_s = scale * np.interp(workload, workloads, [timing.cpu_s for timing in timings])
        gpu_s = scale * np.interp(workload, workloads, [timing.gpu_s for timing in timings])
        # A controller starts once and then runs for hours, so only its time per tick matters.
        return float(cpu_s), float(gpu_s) + (0.0 if job is Job.CONTROL else self.startup_s)


def save_report(report: DeviceReport, path: Path) -> None:
    """Write `report` to `path` as JSON."""
    with write_atomically(path) as file:
        file.write(json.dumps(asdict(report), indent=2).encode())


def load_report(path: Path) -> DeviceReport | None:
    """Return the report at `path`, or None if that file is missing or corrupt."""
    try:
        content = json.loads(path.read_bytes())
        content["kernels"] = [KernelResult(**entry) for entry in content["kernels"]]
        content["timings"] = [JobTiming(**entry) for entry in content["timings"]]
        return DeviceReport(**content)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def find_driver() -> str | None:
    """Return the path of NVIDIA's driver library, which includes its version, or None."""
    try:
        ctypes.CDLL(_DRIVER_LIBRARY)
    except OSError:
        return None
    lines = Path("/proc/self/maps").read_text().splitlines()
    return next(line.split(maxsplit=5)[-1] for line in lines if "/libcuda.so" in line)


def get_cache_path() -> Path:
    """Return the report's path for this GPU, driver, libraries and kernel source.

    It makes no call into the driver, which could crash or hang.
    """
    driver = find_driver()
    boards = [
        *Path("/sys/bus/pci/drivers/nvidia").glob("*/device"),
        *Path("/proc/device-tree").glob("model"),  # a Jetson's GPU is not on the PCI bus
    ]
    key = [
        [(str(path), path.read_bytes()) for path in sorted(boards)],
        os.environ.get("CUDA_VISIBLE_DEVICES"),
        driver and (driver, Path(driver).stat().st_size),
        [found.version for name in _GPU_LIBRARIES for found in metadata.distributions(name=name)],
        compute_source_digest(_GPU_PACKAGES),
    ]
    directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "irl_planner")
    return directory / f"gpu-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.json"
