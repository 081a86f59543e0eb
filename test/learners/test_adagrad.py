"""The shared AdaGrad update, checked against torch and on views of larger arrays."""

import numpy as np
import torch

from irl_planner.learners.optimizers.adagrad import apply_adagrad_step


def test_steps_match_torch_adagrad():
    parameters = np.zeros(6)
    accumulator = np.zeros(6)
    expected = torch.zeros(6, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adagrad([expected], lr=0.3, initial_accumulator_value=4.0, eps=0)
    for gradient in np.random.default_rng(0).normal(size=(5, 6)):
        apply_adagrad_step(parameters, gradient, accumulator, 0.3, epsilon=4.0)
        expected.grad = torch.from_numpy(gradient)
        optimizer.step()
    np.testing.assert_allclose(parameters, expected.detach(), rtol=1e-12)


def test_shared_step_size_updates_only_the_given_view():
    table = np.zeros((2, 3))
    accumulator = np.zeros(3)
    gradient = np.array([[3.0], [-1.0]])
    apply_adagrad_step(table[:, 1:2], gradient, accumulator[1:2], 1.0, 16.0, gradient[0] ** 2)
    assert accumulator.tolist() == [0, 9, 0]
    np.testing.assert_allclose(table, [[0, -0.6, 0], [0, 0.2, 0]])
