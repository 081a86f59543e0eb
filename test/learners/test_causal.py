"""Maximum causal entropy, checked against its definition on enumerated trajectories."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.optimize import approx_fprime, minimize
from scipy.special import softmax

from irl_planner.core.errors import InputError
from irl_planner.learners.causal import TabularMdp, fit_causal

STATE_COUNT = 3
ACTION_COUNT = 2
HORIZON = 3


class Trajectories(NamedTuple):
    states: np.ndarray
    actions: np.ndarray
    probabilities: np.ndarray
    action_probabilities: np.ndarray


def make_random_problem(seed):
    """Return transition probabilities, a (states, actions) cost and a start distribution."""
    random = np.random.default_rng(seed)
    transitions = random.dirichlet(np.ones(STATE_COUNT) / 2, (STATE_COUNT, ACTION_COUNT))
    cost = random.normal(size=(STATE_COUNT, ACTION_COUNT))
    return transitions, cost, random.dirichlet(np.ones(STATE_COUNT))


def enumerate_trajectories(transitions, start, policy):
    state_sequences = np.array(list(itertools.product(range(STATE_COUNT), repeat=HORIZON + 1)))
    action_sequences = np.array(list(itertools.product(range(ACTION_COUNT), repeat=HORIZON)))
    states = np.repeat(state_sequences, len(action_sequences), 0)
    actions = np.tile(action_sequences, (len(state_sequences), 1))
    action_probabilities = policy[np.arange(HORIZON), states[:, :-1], actions]
    step_probabilities = action_probabilities * transitions[states[:, :-1], actions, states[:, 1:]]
    probabilities = start[states[:, 0]] * step_probabilities.prod(axis=1)
    return Trajectories(states, actions, probabilities, action_probabilities)


@pytest.mark.parametrize("discount", [1.0, 0.7])
def test_policy_minimises_expected_cost_minus_causal_entropy(discount):
    transitions, cost, start = make_random_problem(0)

    def compute_objective(policy):
        states, actions, probabilities, action_probabilities = enumerate_trajectories(
            transitions, start, policy
        )
        step_costs = cost[states[:, :-1], actions] + np.log(action_probabilities)
        return probabilities @ step_costs @ discount ** np.arange(HORIZON)

    def to_policy(logits):
        return softmax(logits.reshape(HORIZON, STATE_COUNT, ACTION_COUNT), axis=2)

    initial_logits = np.zeros(HORIZON * STATE_COUNT * ACTION_COUNT)
    optimum = minimize(lambda x: compute_objective(to_policy(x)), initial_logits, tol=1e-8)
    policy = TabularMdp(transitions, HORIZON, discount).policy(cost)
    assert compute_objective(policy) <= optimum.fun + 1e-12
    np.testing.assert_allclose(policy, to_policy(optimum.x), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_state_densities_equal_enumerated_marginals(seed):
    transitions, cost, start = make_random_problem(seed)
    policy = TabularMdp(transitions, HORIZON).policy(cost)
    states, _, probabilities, _ = enumerate_trajectories(transitions, start, policy)
    expected = [np.bincount(column, probabilities) for column in states.T]
    sparse_mdp = TabularMdp(sparse.csr_matrix(transitions.reshape(-1, STATE_COUNT)), HORIZON)
    np.testing.assert_allclose(sparse_mdp.state_densities(cost, start), expected, atol=1e-12)


def test_deterministic_transitions_give_the_boltzmann_distribution():
    _, cost, _ = make_random_problem(1)
    transitions = np.eye(STATE_COUNT)[[[0, 1], [2, 0], [1, 2]]]
    start = np.eye(STATE_COUNT)[0]
    policy = TabularMdp(transitions, HORIZON).policy(cost)
    states, actions, probabilities, _ = enumerate_trajectories(transitions, start, policy)
    is_feasible = probabilities > 0
    total_costs = cost[states[:, :-1], actions].sum(axis=1)
    expected = softmax(-total_costs[is_feasible])
    np.testing.assert_allclose(probabilities[is_feasible], expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(STATE_COUNT,), (STATE_COUNT, ACTION_COUNT)])
def test_loss_is_negative_log_likelihood_and_gradient_matches_finite_differences(shape):
    transitions, cost, _ = make_random_problem(2)
    cost = cost.ravel()[: np.prod(shape)].reshape(shape)
    mdp = TabularMdp(transitions, 5, 0.9)
    demonstrations = [[(0, 1), (2, 0), (1, 1)], [(1, 0)]]
    counts = mdp.count_actions(demonstrations)
    loss, gradient = mdp.compute_loss_and_gradient(cost, counts)
    policy = mdp.policy(cost)
    probabilities = [
        policy[time, state, action]
        for steps in demonstrations
        for time, (state, action) in enumerate(steps)
    ]
    assert loss == pytest.approx(-np.log(probabilities).sum() / 2)
    numerical_gradient = approx_fprime(
        cost.ravel(), lambda x: mdp.compute_loss_and_gradient(x.reshape(shape), counts)[0], 1e-7
    )
    np.testing.assert_allclose(gradient.ravel(), numerical_gradient, atol=1e-5)


def test_fit_causal_recovers_planted_cost():
    transitions, _, start = make_random_problem(3)
    mdp = TabularMdp(transitions, HORIZON)
    planted_cost = np.array([0.0, 2.0, -1.0])
    policy = mdp.policy(planted_cost)
    states, actions, probabilities, _ = enumerate_trajectories(transitions, start, policy)
    indices = np.random.default_rng(0).choice(len(probabilities), 5000, p=probabilities)
    demonstrations = np.stack([states[indices, :-1], actions[indices]], axis=2)
    cost = torch.zeros(STATE_COUNT, requires_grad=True)
    fit_causal(mdp, demonstrations, lambda: cost, torch.optim.Adam([cost], 0.1), 200)
    np.testing.assert_allclose((cost - cost[0]).detach(), planted_cost, atol=0.25)


def test_large_costs_do_not_overflow():
    transitions, cost, start = make_random_problem(4)
    densities = TabularMdp(transitions, 50).state_densities(1e6 * cost, start)
    np.testing.assert_allclose(densities.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda table: TabularMdp(table / 2, 3), "sum to 1"),
        (lambda table: TabularMdp(table.transpose(1, 0, 2), 3), "shape"),
        (lambda table: TabularMdp(table, 0), "horizon"),
        (lambda table: TabularMdp(table, 3).policy([1, 2]), "shape"),
        (lambda table: TabularMdp(table, 3).state_densities([1, 2, 3], [1, 1, 1]), "start"),
        (lambda table: TabularMdp(table, 3).count_actions([[(0, -1)]]), "demonstration 1"),
        (lambda table: TabularMdp(table, 3).count_actions([]), "no demonstration"),
    ],
)
def test_invalid_argument_raises_input_error(invalid_call, message):
    transitions, _, _ = make_random_problem(0)
    with pytest.raises(InputError, match=message):
        invalid_call(transitions)
