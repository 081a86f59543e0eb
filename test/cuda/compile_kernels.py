"""Compiles every CUDA kernel for one compute capability with numba-cuda, without a GPU.

    python test/cuda/compile_kernels.py 87

The kernels and their argument types are those that `check-device` launches, so this also fails if
a kernel has no case there.
"""

import pkgutil
import re
import sys
from importlib import import_module
from types import SimpleNamespace

import numba.cuda
import numba.cuda.dispatcher
from numba.cuda.typing.typeof import typeof

import irl_planner.kernels
from irl_planner.kernels.runtime import cuda

FLOAT_ARITHMETIC = r"^\s*(?:add|sub|mul|div|fma|max|min|sqrt|ex2|atom)\b\S*\.f(32|64)\b"
CAPABILITY = divmod(int(sys.argv[1]), 10)
declared, compiled, failures = set(), {}, []


def declare_kernel(**options):
    def declare(function):
        declared.add(function.__qualname__)
        return function, options

    return declare


def compile_launch(kernel, _blocks, _threads, *arguments):
    function, options = kernel
    signature = tuple(map(typeof, cuda.to_kernel_argument(arguments)))
    if (function, signature) in compiled:
        return
    settings = {"cc": CAPABILITY, "fastmath": options.get("fastmath", False)}
    ptx, _ = numba.cuda.compile_ptx(function, signature, **settings)
    compiled[function, signature] = ptx
    widths = re.findall(FLOAT_ARITHMETIC, ptx, re.MULTILINE)
    single, double = widths.count("32"), widths.count("64")
    print(
        f"sm_{sys.argv[1]} {function.__qualname__}: {single} float32, {double} float64 operations"
    )
    # What remains in float64 runs once per query or per sweep, not once per step.
    is_float32 = "UniTuple(float32 x 16)" in str(signature) or "rollout" in function.__module__
    if is_float32 and double > max(single // 2, 0):
        failures.append(f"{function.__qualname__} is promoted to float64")


# The host code runs as for the simulator, on CPU tensors, while each launch only compiles.
numba.cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)
cuda.SIMULATED, cuda.DEVICE = True, "cpu"
cuda.gpu_kernel, cuda.launch_kernel = declare_kernel, compile_launch
for module in pkgutil.walk_packages(irl_planner.kernels.__path__, "irl_planner.kernels."):
    import_module(module.name)
kernel_cases = import_module("irl_planner.device_check.kernel_cases")
sampling = import_module("irl_planner.kernels.sampling.cuda")
kernel_cases.sample_paths = sampling.sample_paths  # an unsolved query must not stop the launch
for case in kernel_cases.list_kernel_cases(quick=True):
    case.prepare("cuda")()

launched = {function.__qualname__ for function, _ in compiled}
failures += [f"{name} has no case in check-device" for name in declared - launched]
sys.exit("\n".join(failures) or None)
