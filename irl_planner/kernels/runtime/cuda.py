"""Numba's CUDA kernels on torch's memory and stream. Import this module only to use a GPU.

Under Numba's simulator (NUMBA_ENABLE_CUDASIM=1), the same kernels run on CPU tensors.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba.cuda
import torch

from irl_planner.core.errors import DeviceError, IrlPlannerError
from irl_planner.kernels.runtime.cache import enable_disk_cache

cuda: Any = numba.cuda
"""Untyped, because its annotations describe the compiler's view and not a kernel's."""

SIMULATED = bool(numba.config.ENABLE_CUDASIM)  # type: ignore[attr-defined]
DEVICE = "cpu" if SIMULATED else "cuda"
"""The torch device of a kernel's tensors."""

# One block per query is the right launch configuration, however few queries there are.
warnings.filterwarnings("ignore", message=r".*Grid size \d+ will likely result in GPU under-util")


def gpu_kernel(**options: Any) -> Callable[[Callable[..., None]], Any]:
    """Return the decorator `numba.cuda.jit(**options)`, with the disk cache enabled."""
    compile_kernel = cuda.jit(**({} if SIMULATED else options))
    return lambda function: enable_disk_cache(compile_kernel(function))


def gpu_function(function: Callable[..., Any]) -> Any:
    """Compile a `function` that uses `cuda.*`, and so cannot be a `device_function`."""
    return cuda.jit(device=True, inline="always")(function)


def to_kernel_argument(value: Any) -> Any:
    """Return `value` with each tensor, also within tuples, viewed as a Numba array."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(to_kernel_argument, value))
    if not isinstance(value, torch.Tensor):
        return value
    if value.device.type != DEVICE:
        raise DeviceError(f"a GPU kernel got a tensor on device {value.device}; expected {DEVICE}")
    return value.detach().numpy() if SIMULATED else cuda.as_cuda_array(value.detach(), sync=False)


def launch_kernel(kernel: Any, block_count: int, thread_count: int, *arguments: Any) -> None:
    """Queue `kernel(*arguments)` on torch's current stream, with `thread_count` threads a block."""
    stream = 0 if SIMULATED else cuda.external_stream(torch.cuda.current_stream().cuda_stream)
    kernel[block_count, thread_count, stream](*to_kernel_argument(arguments))


def capture_graph(launch_all: Callable[[], None]) -> Callable[[], None]:
    """Call `launch_all` once, and return a function that replays its work as one CUDA graph.

    The graph fixes every tensor's address and every scalar, so pass changing values in tensors.
    """
    launch_all()
    if SIMULATED:
        return launch_all
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        launch_all()
    return graph.replay


def synchronize_stream() -> None:
    """Wait until the current stream is idle. A kernel's failure is raised only here."""
    if not SIMULATED:
        torch.cuda.current_stream().synchronize()


@contextmanager
def translate_device_errors(task: str) -> Iterator[None]:
    """Raise any failure during `task` as a `DeviceError`; torch and Numba have no common class."""
    try:
        yield
    except IrlPlannerError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise DeviceError(
            f"The GPU failed during {task} ({type(error).__name__}: {cause}). "
            "Check it with nvidia-smi, or use device cpu."
        ) from error


@gpu_kernel()
def _set_flag(flag: Any) -> None:
    flag[0] = 1


def check_kernels_run() -> None:
    """Raise an error unless a kernel compiles for this GPU and writes to a tensor on it."""
    flag = torch.zeros(1, dtype=torch.int32, device="cuda")
    launch_kernel(_set_flag, 1, 1, flag)
    if flag.item() != 1:
        raise DeviceError(f"a test kernel left its output at {flag.item()}; expected 1")
