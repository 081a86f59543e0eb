"""Constants for device functions that run in float32 or in float64.

A Python literal is float64 to Numba, and promotes whatever it touches. On Jetson and GeForce GPUs,
that makes the arithmetic 32 to 64 times slower.
"""

from typing import Any

import numpy as np

from irl_planner.kernels.runtime.jit import device_function

ZERO: Any = np.float32(0)
ONE: Any = np.float32(1)
"""These are exact in float32, and take the precision of the other operand."""


@device_function
def cast_like(example: float, value: float) -> float:
    """Return `value` in the precision of the scalar `example`."""
    return type(example)(value)


@device_function
def select_by_precision(example: float, for_float32: float, for_float64: float) -> float:
    """Return the constant that suits the precision of the scalar `example`, in that precision."""
    return cast_like(example, for_float32 if isinstance(example, np.float32) else for_float64)
