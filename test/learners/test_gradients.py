"""The exact gradients, checked against finite differences, autograd and feature matching."""

import numpy as np
import pytest
import torch
from map_fixtures import make_demonstration, make_random_model, make_room

from irl_planner import Planner, train
from irl_planner.config.training import TrainingSettings
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.progress import ignore_progress
from irl_planner.kernels.lattice import Lattice, compute_path_visitation
from irl_planner.kernels.soft import soft_visitation
from irl_planner.learners.batch import Batch
from irl_planner.learners.examples import make_examples
from irl_planner.learners.irl.maxent import MaxEnt
from irl_planner.learners.methods import METHODS
from irl_planner.learners.optimizers.visited_prior import compute_visited_prior_gradient
from irl_planner.model.costs.feature_cost import COST_FLOOR
from irl_planner.model.features.direction import evaluate_harmonics


def make_examples_on_two_maps():
    first_map = make_room((6, 4), [(2.5, 1.5, 3.5, 2.5)])
    second_map = make_room((4, 7), origin=(9, 9, 0))
    demonstrations = [
        make_demonstration(first_map, [(1, 1), (3, 3.2), (5, 1)]),
        make_demonstration(first_map, [(5, 2), (3, 0.8), (1, 2)]),
        make_demonstration(second_map, [(10, 10), (12, 12), (10, 15)]),
    ]
    feature_spec = make_random_model(resolution=0.2).feature_spec
    return make_examples(demonstrations, feature_spec, ignore_progress)


def make_lattice(cost_model, batch):
    cost = cost_model.compute_cell_costs(cost_model(batch.features))
    return Lattice(cost.detach().numpy(), batch.moves)


@pytest.mark.parametrize(("method", "noise"), [("maxent", 0), ("maxent", 2), ("learch", 0)])
def test_gradient_matches_finite_differences(method, noise):
    batch = Batch(make_examples_on_two_maps())
    learner = METHODS[method].cost(TrainingSettings(path_noise=noise))
    cost = np.random.default_rng(0).uniform(4, 6, (*batch.moves.shape, 16)).astype(np.float32)
    gradient = learner.compute_loss_and_gradient(batch, Lattice(cost, batch.moves)).gradient
    perturbation = np.sign(gradient) * 0.003
    upper = learner.compute_loss_and_gradient(batch, Lattice(cost + perturbation, batch.moves))
    lower = learner.compute_loss_and_gradient(batch, Lattice(cost - perturbation, batch.moves))
    assert (upper.loss - lower.loss) / 2 == pytest.approx((gradient * perturbation).sum(), rel=0.03)


@pytest.mark.parametrize(("excess_cost", "is_projected"), [(1.0, False), (3.0, True)])
def test_second_phase_removes_scale_gradient_only_above_the_limit(excess_cost, is_projected):
    batch = Batch(make_examples_on_two_maps())
    cost = np.full((*batch.moves.shape, 16), COST_FLOOR + excess_cost, np.float32)
    lattice = Lattice(cost, batch.moves)
    learner = MaxEnt(TrainingSettings())
    training = learner.compute_loss_and_gradient(batch, lattice, progress_fraction=0.5)
    validation = learner.compute_loss_and_gradient(batch, lattice)
    assert training.loss == validation.loss
    # For a uniform cost, the derivative with respect to its scale is proportional to this sum.
    scale_derivative = validation.gradient.sum()
    assert abs(scale_derivative) > 0.01
    expected = 0 if is_projected else scale_derivative
    assert training.gradient.sum() == pytest.approx(expected, abs=1e-4)


def test_visited_prior_gradient_matches_autograd():
    batch = Batch(make_examples_on_two_maps())
    scores = torch.randn(batch.moves.shape, generator=torch.Generator().manual_seed(0))
    scores.requires_grad_()
    cells, offsets = batch.get_paths()
    is_free = torch.from_numpy(batch.moves > 0)
    loss = 0
    for window, path in zip(batch.windows, np.split(cells, offsets[1:-1]), strict=True):
        window_scores = scores[window][is_free[window]]
        loss += 2 * scores[path[:, 0], path[:, 1]].mean() + torch.logsumexp(-2 * window_scores, 0)
    loss.backward()
    torch.testing.assert_close(compute_visited_prior_gradient(batch, scores.detach()), scores.grad)


def test_batch_loss_equals_sum_of_individual_losses():
    examples = make_examples_on_two_maps()
    cost_model = make_random_model("linear", resolution=0.2).feature_cost
    learner = MaxEnt(TrainingSettings(path_noise=0))

    def compute_loss(batch):
        return learner.compute_loss_and_gradient(batch, make_lattice(cost_model, batch)).loss

    expected = sum(compute_loss(Batch([example])) for example in examples)
    assert compute_loss(Batch(examples)) == pytest.approx(expected, rel=1e-3)


def test_linear_maxent_matches_demonstrated_feature_counts():
    grid_map = make_room((8, 6), [(3.5, 2.5, 4.5, 3.5)], resolution=0.25)
    true_model = make_random_model("linear", resolution=0.25)
    true_model.feature_cost.length.data += 3.0  # far above the cost floor
    planner = Planner(true_model, grid_map)
    random = np.random.default_rng(0)
    west_points = random.uniform(1, (2, 5), (24, 2))
    east_points = random.uniform((6, 1), (7, 5), (24, 2))
    demonstrations = []
    for index, (west, east) in enumerate(zip(west_points, east_points, strict=True)):
        start, goal = (east, west) if index % 2 else (west, east)
        (path,) = planner.sample(start, goal, 1, index)
        demonstrations.append(Demonstration(str(index), str(index), path[1:-1], grid_map))
    options = {"regularisation": 0, "path_noise": 0, "validation_share": 0, "batch_size": 24}

    def compute_feature_count_error(step_count):
        model = train(demonstrations, model="linear", steps=step_count, epochs=999, **options)
        cost_model = model.feature_cost
        batch = Batch(make_examples(demonstrations, model.feature_spec, ignore_progress))
        scores = evaluate_harmonics(cost_model(batch.features))
        lattice = make_lattice(cost_model, batch)

        def compute_feature_counts(visitation):
            total = (scores * torch.from_numpy(visitation)).sum()
            gradients = torch.autograd.grad(total, list(cost_model.parameters()), retain_graph=True)
            counts = torch.cat([gradient.flatten() for gradient in gradients])
            return counts.numpy() / len(demonstrations)

        _, expected_visitation = soft_visitation(lattice, batch.queries)
        demonstrated_visitation = compute_path_visitation(lattice, *batch.get_paths(), 1.0)
        expected = compute_feature_counts(expected_visitation)
        demonstrated = compute_feature_counts(demonstrated_visitation)
        return np.abs(expected - demonstrated).max() / demonstrated[0]

    assert compute_feature_count_error(0) > 0.05
    assert compute_feature_count_error(250) < 0.002
