"""Maximum causal entropy IRL in a finite MDP with known, stochastic transitions (Ziebart, 2010).

The backward pass starts from V = 0 at the horizon:

    Q_t(s, a) = cost(s, a) + discount · E[V_t+1(s′)]
    V_t(s)    = softmin_a Q_t(s, a)
    π_t(a | s) = exp(V_t(s) − Q_t(s, a))

A forward pass under π gives the state density at each time. The expectation is taken before the
exponential, so the policy is not optimistic about random transitions, as P(path) ∝ exp(−cost) is.

Departure from the thesis: the update descends the exact negative log-likelihood of the demonstrated
actions. In expectation its gradient is the usual difference of visitations, but it does not
attribute a favourable random transition to a preference, and it accepts demonstrations that end
before the horizon.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError

if TYPE_CHECKING:
    import torch


class TabularMdp:
    """A finite-horizon MDP. A `cost` is (states,) or (states, actions), and may have either sign.

    Args:
        transitions: P(s′ | s, a) as a (states, actions, states) array, or as a sparse matrix whose
            row index is s · actions + a.
        horizon: The number of actions in an episode.
        discount: The factor on the next step's value, in (0, 1].

    Raises:
        InputError: If an argument has the wrong shape or is out of range.
    """

    def __init__(
        self, transitions: "ArrayLike | sparse.spmatrix", horizon: int, discount: float = 1.0
    ) -> None:
        matrix = _to_transition_matrix(transitions)
        if horizon < 1 or not 0 < discount <= 1:
            raise InputError(
                f"horizon is {horizon} and discount is {discount}; "
                "expected horizon >= 1 and discount in (0, 1]"
            )
        self.horizon = horizon
        self.discount = discount
        self.states = matrix.shape[1]
        self.actions = matrix.shape[0] // matrix.shape[1]
        # Internal arrays are (actions, states), as NumPy reduces slowly over a short last axis.
        action_major_rows = np.arange(matrix.shape[0]).reshape(self.states, -1).T.ravel()
        self._transitions = matrix[action_major_rows]
        self._transposed_transitions = self._transitions.T.tocsr()

    def policy(self, cost: ArrayLike) -> Floats:
        """Return P(a | s) at each time under `cost`, as (horizon, states, actions)."""
        _, policies = self._run_backward_pass(cost)
        return policies.transpose(0, 2, 1)

    def state_densities(self, cost: ArrayLike, start: ArrayLike) -> Floats:
        """Return P(s) at each time under `cost`, as (horizon + 1, states).

        `start` is the (states,) distribution at time 0.
        """
        initial = np.asarray(start, float)
        if initial.shape != (self.states,) or initial.min() < 0 or not np.isclose(initial.sum(), 1):
            raise InputError(f"start must be {self.states} probabilities that sum to 1")
        _, policies = self._run_backward_pass(cost)
        densities = [initial]
        for policy in policies:
            densities.append(self._transposed_transitions @ (policy * densities[-1]).ravel())
        return np.array(densities)

    def count_actions(self, demonstrations: Iterable[ArrayLike]) -> Floats:
        """Return the mean action counts of `demonstrations`, as (horizon, states, actions).

        A demonstration is a (T, 2) integer array of state and action, with T <= `horizon`.
        """
        counts = np.zeros((self.horizon, self.actions, self.states))
        demonstration_count = 0
        for demonstration in demonstrations:
            demonstration_count += 1
            steps = np.asarray(demonstration)
            if not (
                steps.shape[1:] == (2,)
                and steps.dtype.kind in "iu"
                and len(steps) <= self.horizon
                and ((steps >= 0) & (steps < (self.states, self.actions))).all()
            ):
                raise InputError(
                    f"demonstration {demonstration_count} must be at most {self.horizon} integer "
                    f"pairs of a state in [0, {self.states}) and an action in [0, {self.actions})"
                )
            counts[np.arange(len(steps)), steps[:, 1], steps[:, 0]] += 1
        if not demonstration_count:
            raise InputError("no demonstration was passed; expected at least one")
        return counts.transpose(0, 2, 1) / demonstration_count

    def compute_loss_and_gradient(self, cost: ArrayLike, counts: Floats) -> tuple[float, Floats]:
        """Return the negative log-likelihood of `counts` and its gradient, shaped like `cost`.

        `counts` is the result of `count_actions`.
        """
        advantages, policies = self._run_backward_pass(cost)
        action_counts = counts.transpose(0, 2, 1)
        # Reverse-mode differentiation of the backward pass, which runs forwards in time.
        gradient = np.zeros((self.actions, self.states))
        value_gradient = np.zeros(self.states)
        for step_counts, policy in zip(action_counts, policies, strict=True):
            q_gradient = step_counts + policy * (value_gradient - step_counts.sum(axis=0))
            value_gradient = self.discount * (self._transposed_transitions @ q_gradient.ravel())
            gradient += q_gradient
        loss = float(np.vdot(action_counts, advantages))
        return loss, gradient.T if np.ndim(cost) == 2 else gradient.sum(axis=0)

    def _run_backward_pass(self, cost: ArrayLike) -> tuple[Floats, Floats]:
        """Return the advantage Q − V and the policy, both (horizon, actions, states)."""
        costs = np.asarray(cost, float)
        shapes = (self.states,), (self.states, self.actions)
        if costs.shape not in shapes or not np.isfinite(costs).all():
            raise InputError(
                f"cost has shape {costs.shape}; "
                f"expected finite values of shape {shapes[0]} or {shapes[1]}"
            )
        advantages, policies = np.empty((2, self.horizon, self.actions, self.states))
        value = np.zeros(self.states)
        for time in reversed(range(self.horizon)):
            q = costs.T + (self._transitions @ (self.discount * value)).reshape(self.actions, -1)
            min_q = q.min(axis=0)
            weights = np.exp(min_q - q)
            total = weights.sum(axis=0)
            value = min_q - np.log(total)
            advantages[time] = q - value
            policies[time] = weights / total
        return advantages, policies


def fit_causal(
    mdp: TabularMdp,
    demonstrations: Iterable[ArrayLike],
    cost: Callable[[], "torch.Tensor"],
    optimiser: "torch.optim.Optimizer",
    steps: int,
) -> list[float]:
    """Fit a torch cost model to `demonstrations`, and return the loss before each step.

    Args:
        mdp: The MDP in which the demonstrations were recorded.
        demonstrations: (T, 2) integer arrays of state and action.
        cost: Evaluates the model, and returns (states,) or (states, actions) costs.
        optimiser: Updates the parameters that `cost` depends on.
        steps: The number of updates.
    """
    counts = mdp.count_actions(demonstrations)
    losses = []
    for _ in range(steps):
        optimiser.zero_grad()
        costs = cost()
        loss, gradient = mdp.compute_loss_and_gradient(costs.detach().cpu().numpy(), counts)
        costs.backward(costs.new_tensor(gradient))
        optimiser.step()
        losses.append(loss)
    return losses


def _to_transition_matrix(transitions: "ArrayLike | sparse.spmatrix") -> sparse.csr_matrix:
    """Validate `transitions` and return them as a (states · actions, states) matrix."""
    table = transitions if sparse.issparse(transitions) else np.asarray(transitions, float)
    shape = np.shape(table)
    if len(shape) == 3 and shape[0] == shape[2]:
        table = np.reshape(table, (-1, shape[2]))
    elif len(shape) != 2 or not all(shape) or shape[0] % shape[1]:
        raise InputError(f"transitions has shape {shape}; expected (states, actions, states)")
    matrix = sparse.csr_matrix(table)
    if (matrix.data < 0).any() or not np.allclose(matrix.sum(axis=1), 1):
        raise InputError("transitions must be probabilities that sum to 1 over the next state")
    return matrix
