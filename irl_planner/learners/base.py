"""The interface of a method that learns a cost.

The *visitation* of a path is the length [cells] that it travels in each cell and direction. A cost
is per unit of length, so

    cost of a path = cost · visitation

Every method lowers the cost where the operator drove and raises it where the planner would drive:

    gradient of the loss with respect to the cost = demonstrated - planned visitation

The methods differ in how they compute the two terms. No planner has to be differentiable.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from irl_planner.config.training import TrainingSettings
from irl_planner.kernels.lattice import Lattice
from irl_planner.learners.batch import Batch


class LossGradient(NamedTuple):
    """A loss and its gradient with respect to the lattice's cost, both summed over a batch."""

    loss: float
    gradient: Any
    """(rows, columns, 16) demonstrated minus planned visitation [cells], on the cost's device."""


class Learner(ABC):
    """A method that learns a cost. All share the training loop, cost models and optimizers."""

    def __init__(self, settings: TrainingSettings) -> None:
        self.settings = settings

    @abstractmethod
    def compute_loss_and_gradient(
        self, batch: Batch, lattice: Lattice, progress_fraction: float = 1.0
    ) -> LossGradient:
        """Plan between the endpoints of each demonstration and compare the result with it.

        Args:
            batch: The demonstrations and their start-to-goal queries.
            lattice: The current cost and the collision-free steps, over the cells of `batch`.
            progress_fraction: The completed fraction of this training stage, in [0, 1). Validation
                leaves it at 1.
        """
