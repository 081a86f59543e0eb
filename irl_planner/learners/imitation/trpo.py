"""Trust region policy optimisation (Schulman, Levine, Moritz, Jordan and Abbeel, 2015).

A step follows the natural gradient of the surrogate loss, computed by conjugate gradients. It is
scaled to a limit on the mean KL divergence, and halved until the surrogate loss falls. Advantages
are generalised advantage estimates (GAE) from a linear value function that is fitted to each batch.

Library implementations step a Gym environment from Python, one state at a time, so none is used.
"""

import numpy as np
import torch
from scipy.signal import lfilter
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor
from torch.distributions import Normal, kl_divergence
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from irl_planner.core.arrays import Ints
from irl_planner.learners.imitation.episodes import Experience
from irl_planner.model.policy import Policy

_DISCOUNT = 0.95  # per step
_GAE_LAMBDA = 0.85
_VALUE_L2_WEIGHT = 0.01  # per sample, in the ridge regression of the value function
_INITIAL_KL_LIMIT = 0.02  # mean KL divergence of one update; it decays linearly
_KL_TOLERANCE_FACTOR = 1.5  # by which the line search lets an update exceed the limit
_FISHER_DAMPING = 0.1  # added to the diagonal of the Fisher matrix
_MAX_FISHER_STATES = 800  # from which the Fisher matrix is estimated
_MAX_CG_ITERATIONS = 6
_MAX_LINE_SEARCH_STEPS = 6


def apply_trpo_step(
    policy: Policy, rollouts: Experience, costs: Tensor, progress_fraction: float
) -> None:
    """Update `policy` in place to lower the expected sum of costs, unless the line search fails.

    Args:
        policy: The policy that generated `rollouts`.
        rollouts: M steps.
        costs: The (M,) cost of each step. They are centred first, so that a constant offset favours
            neither short nor long rollouts.
        progress_fraction: The completed fraction of the training, which shrinks the trust region.
    """
    parameters = list(policy.parameters())
    observations = rollouts.observations
    advantages = _estimate_advantages(policy, rollouts, costs - costs.mean())
    kl_limit = _INITIAL_KL_LIMIT * (1 - progress_fraction) + 1e-5
    with torch.no_grad():
        old_parameters = parameters_to_vector(parameters)
        old_distribution = policy(observations)
        old_log_densities = old_distribution.log_prob(rollouts.turns)

    def compute_surrogate_loss(distribution: Normal) -> Tensor:
        ratios = (distribution.log_prob(rollouts.turns) - old_log_densities).exp()
        return (ratios * advantages).mean()

    gradient = _compute_flat_gradient(compute_surrogate_loss(policy(observations)), policy).numpy()
    fisher_matrix = _make_fisher_operator(policy, observations)
    direction, _ = cg(fisher_matrix, gradient, maxiter=_MAX_CG_ITERATIONS)
    step_size = (2 * kl_limit / (direction @ gradient + 1e-12)) ** 0.5
    step = torch.from_numpy(direction).float() * step_size

    with torch.no_grad():
        old_loss = compute_surrogate_loss(old_distribution)
        for halving_count in range(_MAX_LINE_SEARCH_STEPS):
            vector_to_parameters(old_parameters - step / 2**halving_count, parameters)
            distribution = policy(observations)
            has_improved = compute_surrogate_loss(distribution) < old_loss
            mean_kl = kl_divergence(old_distribution, distribution).mean()
            if has_improved and mean_kl <= _KL_TOLERANCE_FACTOR * kl_limit:
                return
        vector_to_parameters(old_parameters, parameters)


def _make_fisher_operator(policy: Policy, observations: Tensor) -> LinearOperator:
    """Return the damped Fisher matrix: the Hessian of the mean KL divergence from `policy`."""
    distribution = policy(observations[:: 1 + len(observations) // _MAX_FISHER_STATES])
    reference = Normal(distribution.mean.detach(), distribution.stddev.detach())
    mean_kl = kl_divergence(reference, distribution).mean()
    kl_gradient = _compute_flat_gradient(mean_kl, policy, create_graph=True)

    def multiply_vector(vector: np.ndarray) -> np.ndarray:
        product = _compute_flat_gradient(kl_gradient @ torch.from_numpy(vector).float(), policy)
        return np.asarray(product.numpy() + _FISHER_DAMPING * vector)

    size = len(kl_gradient)
    return LinearOperator((size, size), multiply_vector, dtype=np.float32)


def _compute_flat_gradient(value: Tensor, policy: Policy, create_graph: bool = False) -> Tensor:
    """Return the gradient of `value` with respect to all parameters of `policy`, as one vector."""
    gradients = torch.autograd.grad(
        value, list(policy.parameters()), retain_graph=True, create_graph=create_graph
    )
    return parameters_to_vector(gradients)


def _estimate_advantages(policy: Policy, rollouts: Experience, costs: Tensor) -> Tensor:
    """Return the (M,) standardised advantages; a positive one means a higher cost than expected."""
    lengths = np.concatenate([np.bincount(group.traces.path_indices) for group in rollouts.groups])
    end_indices = np.repeat(np.cumsum(lengths), lengths)

    observations = policy.standardise_observations(rollouts.observations)
    inputs = torch.nn.functional.pad(observations, (0, 1), value=1.0)  # with an intercept
    normal_matrix = inputs.T @ inputs + _VALUE_L2_WEIGHT * len(inputs) * torch.eye(inputs.shape[1])
    returns = _compute_discounted_sums(costs, end_indices, _DISCOUNT)
    values = inputs @ torch.linalg.solve(normal_matrix, inputs.T @ returns)

    is_nonterminal = torch.from_numpy(np.arange(1, len(costs) + 1) < end_indices)
    td_errors = costs + _DISCOUNT * values.roll(-1) * is_nonterminal - values
    advantages = _compute_discounted_sums(td_errors, end_indices, _DISCOUNT * _GAE_LAMBDA)
    return (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)


def _compute_discounted_sums(values: Tensor, end_indices: Ints, discount: float) -> Tensor:
    """Return the discounted sum of `values[i : end_indices[i]]` for each i."""
    suffix_sums = np.append(lfilter([1], [1, -discount], values.numpy()[::-1])[::-1], 0.0)
    steps_to_end = end_indices - np.arange(len(end_indices))
    later_rollout_sums = discount**steps_to_end * suffix_sums[end_indices]
    return torch.from_numpy(suffix_sums[:-1] - later_rollout_sums).float()
