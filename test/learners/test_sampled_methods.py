"""Sampled gradients checked against exact ones, and estimators checked against closed forms."""

from dataclasses import astuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from map_fixtures import make_demonstration, make_random_model, make_room

from irl_planner.config.training import DIVERGENCES, TrainingSettings
from irl_planner.core.cost_field import CostField
from irl_planner.core.directions import STEPS
from irl_planner.core.grid import Grid
from irl_planner.core.progress import ignore_progress
from irl_planner.kernels.lattice import Lattice, compute_path_visitation, open_moves
from irl_planner.kernels.lattice.traces import Traces
from irl_planner.learners.batch import Batch
from irl_planner.learners.examples import make_examples
from irl_planner.learners.imitation.fdiv import Critic
from irl_planner.learners.irl.leo import Leo
from irl_planner.learners.methods import METHODS
from irl_planner.model.model import SmootherWeights
from irl_planner.planning.post_processing.smoother import SmoothingProblem


@pytest.fixture(scope="module")
def batch():
    demonstration = make_demonstration(make_room((3.4, 3)), [(0.7, 1.1), (1.7, 2.1), (2.7, 1.1)])
    feature_spec = make_random_model(resolution=0.2).feature_spec
    return Batch(make_examples([demonstration], feature_spec, ignore_progress))


@pytest.fixture(scope="module")
def cost(batch):
    return np.random.default_rng(0).uniform(2.3, 3.3, (*batch.moves.shape, 16)).astype(np.float32)


def evaluate_method(method, batch, cost, **settings):
    learner = METHODS[method].cost(TrainingSettings(**settings))
    return learner.compute_loss_and_gradient(batch, Lattice(cost, batch.moves), 0.0)


def make_smoothing_problem():
    """Return the problem of a sinusoidal plan under a cost that is quadratic in y."""
    grid = Grid((60, 80), 0.1)
    cost = 20 + 10 * (grid.compute_centres()[..., 1:] - 3.3) ** 2 * np.ones(16)
    x = np.linspace(1, 7, 100)
    plan = np.column_stack([x, 3 + 0.2 * np.sin(2 * x)])
    return SmoothingProblem.from_path(plan, CostField(grid, cost))


@given(st.lists(st.integers(0, 15), min_size=1, max_size=8))
def test_trace_of_lattice_steps_matches_lattice_visitation_and_cost(steps):
    cells = 20 + np.cumsum([(0, 0), *STEPS[steps, ::-1]], axis=0)
    cost = np.random.default_rng(0).uniform(1, 2, (41, 41, 16)).astype(np.float32)
    lattice = Lattice(cost, open_moves(np.ones((41, 41), bool)))
    expected = compute_path_visitation(lattice, cells, np.array([0, len(cells)]), 1.0)
    window = slice(2, 41), slice(3, 41)
    traces = Traces.from_polylines([cells[:, ::-1] - (3, 2) + 0.5])
    visitation = np.zeros_like(cost)
    traces.add_visitation(visitation, window, 1.0)
    assert np.abs(visitation - expected).max() < 1e-4
    (path_cost,) = traces.compute_path_costs(cost, window)
    assert path_cost == pytest.approx((cost * expected).sum(), rel=1e-4)


@pytest.mark.parametrize("noise", [0, 1.0])
@pytest.mark.parametrize("method", ["sampled", "relent", "local"])
def test_sampled_gradient_converges_to_exact_gradient(batch, cost, method, noise):
    exact = evaluate_method("maxent", batch, cost, path_noise=noise)
    coarse = evaluate_method(method, batch, cost, path_noise=noise, samples=50)
    fine = evaluate_method(method, batch, cost, path_noise=noise, samples=20_000)
    coarse_error = np.linalg.norm(coarse.gradient - exact.gradient)
    fine_error = np.linalg.norm(fine.gradient - exact.gradient)
    assert fine_error < min(coarse_error / 5, 0.1 * np.linalg.norm(exact.gradient))
    assert fine.loss == pytest.approx(exact.loss, abs=0.1)


@pytest.mark.parametrize("divergence", ["kl", "reverse-kl", "js"])
def test_firl_gradient_matches_finite_differences(batch, cost, divergence):
    settings = {"divergence": divergence, "samples": 20_000, "path_noise": 1.0}
    gradient = evaluate_method("firl", batch, cost, **settings).gradient
    perturbation = 0.05 * np.sign(gradient.sum(axis=2, keepdims=True))
    upper = evaluate_method("firl", batch, cost + perturbation, **settings)
    lower = evaluate_method("firl", batch, cost - perturbation, **settings)
    assert (upper.loss - lower.loss) / 2 == pytest.approx((gradient * perturbation).sum(), rel=0.15)


@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_critic_estimates_divergence_of_categorical_distributions(divergence):
    p = np.array([0.1, 0.2, 0.7])
    q = np.array([0.5, 0.3, 0.2])
    js = (p @ np.log(2 * p / (p + q)) + q @ np.log(2 * q / (p + q))) / 2
    expected = {
        "kl": p @ np.log(p / q),
        "reverse-kl": q @ np.log(q / p),
        "pearson": ((p - q) ** 2 / q).sum(),
        "hellinger": ((p**0.5 - q**0.5) ** 2).sum(),
        "js": js,
        "gan": 2 * js - np.log(4),
    }
    # Ten one-hot samples each, in exact proportion to the probabilities.
    p_samples, q_samples = (
        torch.eye(3)[np.repeat(range(3), np.rint(10 * probabilities).astype(int))]
        for probabilities in (p, q)
    )
    critic = Critic(3, divergence, seed=0)
    critic.fit_samples(p_samples, q_samples, steps=120)
    estimate = critic.estimate_divergence(p_samples, q_samples).item()
    assert estimate == pytest.approx(expected[divergence], rel=0.03)


def test_smoother_optimum_has_lower_energy_than_its_perturbations():
    problem = make_smoothing_problem()
    weights = SmootherWeights(0.2, 1.0, 2.0, 30.0)
    optimum, _ = problem.find_optimum(weights)
    single_point_shifts = optimum + np.pad(0.3 * np.eye(len(optimum) - 2), ((0, 0), (1, 1)))
    perturbed = np.array([*single_point_shifts, 0.8 * optimum, 1.2 * optimum, 0 * optimum])
    perturbed_energies = problem.compute_energies(perturbed) @ astuple(weights)
    assert perturbed_energies.min() > problem.compute_energies(optimum) @ astuple(weights)


@pytest.mark.parametrize("curvature", [3.0, 100.0])
def test_leo_recovers_planted_curvature_weight(curvature):
    problem = make_smoothing_problem()
    leo = Leo(TrainingSettings())
    samples = leo.sample_posterior(problem, SmootherWeights(0.2, 0.1, 0.5, curvature), 24)
    weights = leo.fit_to_offsets([(problem, offsets) for offsets in samples])
    assert weights.curvature == pytest.approx(curvature, rel=0.25)
