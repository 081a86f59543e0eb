"""The AdaGrad update (Duchi, Hazan and Singer, 2011).

It uses NumPy only, because `irl-planner routes` must not import torch.
"""

import numpy as np

from irl_planner.core.arrays import Floats


def apply_adagrad_step(
    parameters: Floats,
    gradient: Floats,
    accumulator: Floats,
    learning_rate: float | Floats,
    epsilon: float,
    squared_gradient: Floats | None = None,
) -> None:
    """Update `accumulator` and then `parameters` in place. Either may be a view of a larger array.

        accumulator += gradient²
        parameters -= learning_rate · gradient / √(accumulator + epsilon)

    Args:
        parameters: The values to optimise.
        gradient: The gradient of the loss, shaped like `parameters`.
        accumulator: The sum of all squared gradients so far, initially zero. It must broadcast to
            the shape of `parameters`.
        learning_rate: The step size, for all parameters or for each.
        epsilon: Damps the steps while `accumulator` is small compared with it.
        squared_gradient: Replaces gradient², so that several parameters can share a step size. It
            is shaped like `accumulator`.
    """
    accumulator += gradient**2 if squared_gradient is None else squared_gradient
    parameters -= learning_rate * gradient / np.sqrt(accumulator + epsilon)
