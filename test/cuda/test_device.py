"""`check-device`, and the choice of device that follows from it."""

import json
import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from irl_planner.core.errors import InputError
from irl_planner.device_check.job_cases import list_job_cases
from irl_planner.kernels.runtime import device
from irl_planner.kernels.runtime.device import choose_device, find_gpu_problem
from irl_planner.kernels.runtime.device_report import (
    DeviceReport,
    Job,
    JobTiming,
    KernelResult,
    get_cache_path,
    save_report,
)

ROOT = Path(__file__).parents[2]
CHOOSE = """
import logging, sys
from irl_planner.kernels.runtime import device
logging.basicConfig(level="INFO")
device.CHECK_TIMEOUT = float(sys.argv[2])
print(device.choose_device(sys.argv[1], device.Job.CONTROL, 1e5), "torch" in sys.modules)
"""
# As sitecustomize.py, these run at the start of the check's child process.
FAULTS = {
    "none": "pass",
    "wrong result": (
        "import irl_planner.kernels.rollout.cuda as kernels; kernels.ZERO = kernels.ZERO + 1"
    ),
    "crash": "import ctypes; ctypes.string_at(0)",
    "hang": "import time; time.sleep(600)",
}


def run_python(*arguments, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.fixture
def choose_with_fault(tmp_path):
    """A machine whose driver is an empty library, and whose GPU is Numba's simulator."""
    driver = tmp_path / "libcuda.so.1"
    subprocess.run(["cc", "-shared", "-x", "c", "/dev/null", "-o", driver], check=True)

    def choose(fault, timeout=500):
        script = f"import sys\nif 'check-device' in sys.orig_argv: {FAULTS[fault]}"
        (tmp_path / "sitecustomize.py").write_text(script)
        variables = {"NUMBA_ENABLE_CUDASIM": 1, "PYTHONPATH": f"{tmp_path}:{ROOT}"}
        variables |= {"LD_LIBRARY_PATH": tmp_path, "XDG_CACHE_HOME": tmp_path}
        result = run_python("-c", CHOOSE, "auto", str(timeout), **variables)
        assert result.stdout.split() == ["cpu", "False"], result.stderr
        return result.stderr

    return choose


def test_agreement_is_checked_once_and_again_for_a_new_driver(choose_with_fault, tmp_path):
    assert "the CUDA simulator was not timed" in choose_with_fault("none")
    (path,) = (tmp_path / "irl_planner").glob("gpu-*.json")
    results = json.loads(path.read_text())["kernels"]
    assert len(results) == 8 and all(result["error"] <= result["tolerance"] for result in results)

    assert "the CUDA simulator was not timed" in choose_with_fault("crash")
    with (tmp_path / "libcuda.so.1").open("ab") as driver:
        driver.write(b"\0")
    assert "status -11" in choose_with_fault("crash")


def test_a_wrong_kernel_is_named_and_keeps_every_job_on_the_cpu(choose_with_fault):
    expected = "disagrees with the CPU in MPPI, diff_drive, MPPI, omni, MPPI, ackermann;"
    assert expected in choose_with_fault("wrong result")


@pytest.mark.parametrize(("fault", "reason"), [("crash", "status -11"), ("hang", "within 3 s")])
def test_a_crash_or_hang_spares_the_process_and_is_not_repeated(choose_with_fault, fault, reason):
    first, second = choose_with_fault(fault, timeout=3), choose_with_fault("none")
    assert reason in first and "Checking the GPU" in first
    assert reason in second and "Checking the GPU" not in second


@pytest.fixture
def timed_gpu(monkeypatch, tmp_path):
    """A stored report of a GPU that is faster only for large jobs."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(device, "find_driver", lambda: "libcuda.so")
    timings = [
        JobTiming("control", 1e4, 3e-5, 6e-5),
        JobTiming("control", 1e6, 3e-3, 1e-4),
        JobTiming("planning", 1e6, 1.0, 0.5),
    ]
    report = DeviceReport("GPU 1", [KernelResult("kernel", 1e-3, 1e-4)], timings, startup_s=2.0)
    save_report(report, get_cache_path())
    device._get_report.cache_clear()
    yield
    device._get_report.cache_clear()


@pytest.mark.parametrize(
    ("job", "workload", "expected", "reason"),
    [
        (Job.CONTROL, 1e4, "cpu", "it is 2.0 times as fast as GPU 1"),
        (Job.CONTROL, 1e5, "cuda", "GPU 1 is 4.7 times as fast"),
        (Job.PLANNING, 1e6, "cpu", "it is 2.5 times as fast"),  # the GPU must start first
        (Job.PLANNING, 1e7, "cuda", "GPU 1 is 1.4 times as fast"),
        (Job.TRAINING, 400, "cpu", "not timed"),
    ],
)
def test_each_job_takes_the_faster_device(timed_gpu, caplog, job, workload, expected, reason):
    with caplog.at_level(logging.INFO, "irl_planner"):
        assert choose_device("auto", job, workload) == expected
    assert reason in caplog.text


def test_the_smallest_case_of_each_job_runs():
    cases = {case.job: case for case in reversed(list_job_cases(quick=True))}
    assert set(cases) == set(Job)
    assert cases[Job.TRAINING].prepare("cpu")().metadata["held_out"]["failed"] == 0
    assert cases[Job.CONTROL].prepare("cpu")() is not None
    cases[Job.PLANNING].prepare("cpu")()


def test_without_a_gpu_cuda_and_check_device_name_what_is_missing(tmp_path):
    variables = {"CUDA_VISIBLE_DEVICES": "", "NUMBA_ENABLE_CUDASIM": 0, "XDG_CACHE_HOME": tmp_path}
    for arguments in (("-c", CHOOSE, "cuda", "1"), ("-m", "irl_planner", "check-device")):
        result = run_python(*arguments, **variables)
        assert result.returncode == 1
        assert re.search(r"Device cuda cannot be used: .*(driver|numba|torch)", result.stderr)
    result = run_python("-c", CHOOSE, "auto", "100", **variables)
    assert result.stdout.split() == ["cpu", "False"] and "runs on the CPU: " in result.stderr


@pytest.mark.skipif(bool(find_gpu_problem()), reason="needs a GPU")
def test_a_gpu_is_used_when_requested():
    assert [choose_device(name, Job.CONTROL, 1) for name in ("cuda", "cpu")] == ["cuda", "cpu"]


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="expected auto, cpu or cuda"):
        choose_device("gpu", Job.CONTROL, 1)
