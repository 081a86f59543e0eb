"""The decorators that compile CPU kernels and device functions."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import extending, njit

from irl_planner.kernels.runtime.cache import enable_disk_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# All fast-math flags except "no inf" and "no NaN": the kernels test for both.
FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "fastmath": FAST_MATH}


def cpu_kernel(function: Function) -> Function:
    """Compile `function` for the CPU. It releases the GIL, so threads can run it in parallel."""
    return cast(Function, enable_disk_cache(njit(**_OPTIONS)(function)))


def nonallocating_kernel(function: Function) -> Function:
    """Compile `function` like `cpu_kernel`, but without reference counting. It cannot allocate.

    Reference counting makes a loop that passes arrays to device functions ten times slower.
    """
    return cast(Function, enable_disk_cache(njit(**{**_OPTIONS, "_nrt": False})(function)))


def device_function(function: Function) -> Function:
    """Let both CPU and CUDA kernels inline `function`, which must not allocate.

    It remains a Python function, so Numba's CUDA simulator can run it too.
    """
    return cast(Function, extending.register_jitable(forceinline=True)(function))


def llvm_intrinsic(definition: Callable[..., Any]) -> Any:
    """Register `definition`, which emits LLVM instructions, for use in CPU kernels."""
    return extending.intrinsic(prefer_literal=True)(definition)
