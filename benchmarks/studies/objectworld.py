"""Objectworld and Binaryworld (Wulfmeier, Ondrúška and Posner, 2015), by maximum causal entropy.

The score is the expected value difference: the true cost-to-go of the policy that is optimal for
the learned cost, minus that of the truly optimal policy, averaged over the start cells.

`linear` and `net` are this package's cost models, which get the paper's features as map layers.
Their isotropic output is the cost of a state, with no floor. `mlp` is the paper's network: two
hidden layers on the features of a single cell.

Run it alone with `python benchmarks/studies/objectworld.py OUT [SEEDS]`.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.learners.causal import TabularMdp, fit_causal
from irl_planner.model.costs.linear import Linear
from irl_planner.model.costs.net import Net
from irl_planner.model.features.specification import FeatureSpec

# As in the paper:
SIDE = 32  # [cells]
RANDOM_ACTION_PROBABILITY = 0.3  # of the demonstrator
# The paper leaves these four open:
DISCOUNT = 0.9
SLIP_PROBABILITY = 0.3  # that a uniformly random move replaces the chosen one
DEMONSTRATION_STEPS = 8
OBJECT_FRACTION = 0.05  # of Objectworld's cells

HORIZON = 20  # [steps] of the soft policy
TRAINING_STEPS = 200
DEMONSTRATION_COUNTS = (8, 32, 64, 128, 1024)
LEARNING_RATES = {"linear": 0.1, "net": 0.01, "mlp": 0.01}  # by model type
MOVES = ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0))  # the row and column offset of each action
STATE_COUNT = SIDE * SIDE


def make_objectworld(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return (4, SIDE, SIDE) features and the (states,) true cost.

    The features are the distances to objects of each of two outer and two inner colours.
    """
    has_object = random.random((SIDE, SIDE)) < OBJECT_FRACTION
    outer, inner = random.integers(2, size=(2, SIDE, SIDE))
    masks = [has_object & (colours == colour) for colours in (outer, inner) for colour in (0, 1)]
    distances = np.array([ndimage.distance_transform_edt(~mask) for mask in masks])
    cost = np.where(distances[0] <= 3, np.where(distances[1] <= 2, -1.0, 1.0), 0.0)
    return np.minimum(distances / 10, 1), cost.ravel()


def make_binaryworld(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return (9, SIDE, SIDE) features and the (states,) true cost.

    The features are the colours of each cell's 3 × 3 neighbourhood.
    """
    is_blue = random.integers(2, size=(SIDE + 2, SIDE + 2))
    features = np.array([is_blue[v : v + SIDE, u : u + SIDE] for v in range(3) for u in range(3)])
    blue_count = features.sum(axis=0).ravel()
    return features, np.select([blue_count == 4, blue_count == 5], [-1.0, 1.0], 0.0)


WORLD_GENERATORS = {"Objectworld": make_objectworld, "Binaryworld": make_binaryworld}


def make_transitions() -> sparse.csr_matrix:
    """Return P(s′ | s, a) in row s · 5 + a: the chosen move, or on a slip any of the five."""
    target_cells = np.indices((SIDE, SIDE)).reshape(2, -1).T[:, None] + MOVES
    successors = target_cells.clip(0, SIDE - 1) @ (SIDE, 1)
    rows = np.arange(successors.size)
    deterministic = sparse.csr_matrix((np.ones(successors.size), (rows, successors.ravel())))
    slip = (1 - SLIP_PROBABILITY) * np.eye(len(MOVES)) + SLIP_PROBABILITY / len(MOVES)
    return sparse.csr_matrix(sparse.kron(sparse.identity(STATE_COUNT), slip) @ deterministic)


def compute_optimal_actions(transitions: sparse.csr_matrix, cost: np.ndarray) -> np.ndarray:
    """Return the (states,) optimal policy for the (states,) `cost`, by value iteration."""
    values = np.zeros(STATE_COUNT)
    for _ in range(150):
        next_values = (transitions @ values).reshape(STATE_COUNT, -1)
        values = cost + DISCOUNT * next_values.min(axis=1)
    return next_values.argmin(axis=1)


def compute_value_difference(
    transitions: sparse.csr_matrix, true_cost: np.ndarray, learned_cost: np.ndarray
) -> float:
    """Return the expected value difference of `learned_cost` under `true_cost`, both (states,)."""

    def compute_mean_value(planning_cost: np.ndarray) -> float:
        actions = compute_optimal_actions(transitions, planning_cost)
        policy_transitions = transitions[np.arange(STATE_COUNT) * len(MOVES) + actions]
        system = sparse.csc_matrix(sparse.identity(STATE_COUNT) - DISCOUNT * policy_transitions)
        return spsolve(system, true_cost).mean()

    return compute_mean_value(learned_cost) - compute_mean_value(true_cost)


def sample_demonstrations(
    transitions: sparse.csr_matrix, cost: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Return (`count`, steps, 2) states and actions, optimal for `cost` unless random."""
    optimal_actions = compute_optimal_actions(transitions, cost)
    states = random.integers(STATE_COUNT, size=count)
    steps = []
    for _ in range(DEMONSTRATION_STEPS):
        is_random = random.random(count) < RANDOM_ACTION_PROBABILITY
        random_actions = random.integers(len(MOVES), size=count)
        actions = np.where(is_random, random_actions, optimal_actions[states])
        steps.append(np.column_stack([states, actions]))
        cumulative = transitions[states * len(MOVES) + actions].toarray().cumsum(axis=1)
        states = (cumulative > random.random((count, 1))).argmax(axis=1)
    return np.stack(steps, axis=1)


def make_model(model_type: str, feature_count: int) -> tuple[torch.nn.Module, Callable]:
    """Return a module of `model_type`, and a function that binds it to a world.

    That function takes (`feature_count`, SIDE, SIDE) features, and returns a function without
    arguments that computes the (states,) cost.
    """
    if model_type == "mlp":
        mlp = torch.nn.Sequential(
            torch.nn.Linear(feature_count, 32),
            torch.nn.ReLU(),
            torch.nn.Linear(32, 32),
            torch.nn.ReLU(),
            torch.nn.Linear(32, 1),
        )

        def bind_cell_features(features: np.ndarray) -> Callable:
            scaled = features.reshape(feature_count, -1).T * 4 - 2
            inputs = torch.tensor(scaled, dtype=torch.float32)
            return lambda: mlp(inputs).flatten()

        return mlp, bind_cell_features

    feature_spec = FeatureSpec.make_default(1.0, 0.2, map(str, range(feature_count)))
    cost_model = {"linear": Linear, "net": Net}[model_type](feature_spec)

    def bind_map_layers(features: np.ndarray) -> Callable:
        grid = Grid((SIDE, SIDE), 1.0)
        layers = {str(index): layer.astype(np.float32) for index, layer in enumerate(features)}
        grid_map = GridMap(grid, np.zeros((SIDE, SIDE), np.int8), layers)
        rasters = torch.tensor(feature_spec.compute_features(grid_map, grid))
        return lambda: cost_model(rasters)[0].flatten()

    return cost_model, bind_map_layers


def run_trial(generate_world: Callable, seed: int) -> np.ndarray:
    """Return (models, counts, 2) value differences: on the training world, and on a new one."""
    random = np.random.default_rng(seed)
    transitions = make_transitions()
    mdp = TabularMdp(transitions, HORIZON, DISCOUNT)
    worlds = [generate_world(random) for _ in range(2)]
    training_features, training_cost = worlds[0]
    demonstrations = sample_demonstrations(
        transitions, training_cost, max(DEMONSTRATION_COUNTS), random
    )
    scores = np.empty((len(LEARNING_RATES), len(DEMONSTRATION_COUNTS), 2))
    for model_index, (model_type, learning_rate) in enumerate(LEARNING_RATES.items()):
        for count_index, count in enumerate(DEMONSTRATION_COUNTS):
            torch.manual_seed(seed)
            model, bind_features = make_model(model_type, len(training_features))
            # All models have the same prior, whose weight falls with the demonstration count.
            optimiser = torch.optim.Adam(model.parameters(), learning_rate, weight_decay=1 / count)
            compute_cost = bind_features(training_features)
            fit_causal(mdp, demonstrations[:count], compute_cost, optimiser, TRAINING_STEPS)
            for world_index, (features, true_cost) in enumerate(worlds):
                compute_cost = bind_features(features)
                scores[model_index, count_index, world_index] = compute_value_difference(
                    transitions, true_cost, compute_cost().detach().numpy()
                )
    return scores


def run_study(seed_count: int, data_directory: Path | None, output_directory: Path) -> str:
    """Write objectworld.png to `output_directory`; return the table over `seed_count` seeds."""
    counts = DEMONSTRATION_COUNTS
    figure = Figure((8, 2.9), layout="constrained")
    lines = [
        f"| world | cost | {' | '.join(map(str, counts))} | {counts[-1]}, on a new world |",
        "|---" * (len(counts) + 3) + "|",
    ]
    panels = figure.subplots(1, len(WORLD_GENERATORS))
    for axes, (name, generate_world) in zip(panels, WORLD_GENERATORS.items(), strict=True):
        scores = np.array([run_trial(generate_world, seed) for seed in range(seed_count)])
        means, stds = scores.mean(axis=0), scores.std(axis=0)
        for model_type, mean, std in zip(LEARNING_RATES, means, stds, strict=True):
            curve = axes.errorbar(counts, mean[:, 0], std[:, 0], label=model_type, capsize=2)
            axes.plot(counts, mean[:, 1], ":", color=curve[0].get_color())
            cells = [f"{mean[index, 0]:.2f} ± {std[index, 0]:.2f}" for index in range(len(counts))]
            cells.append(f"{mean[-1, 1]:.2f} ± {std[-1, 1]:.2f}")
            lines.append(f"| {name} | `{model_type}` | {' | '.join(cells)} |")
        axes.set_xscale("log", base=2)
        axes.set_xticks(counts, map(str, counts))
        axes.set(title=name, xlabel="demonstrations", ylim=(0, None))
    panels[0].set_ylabel("expected value difference")
    handles, labels = panels[-1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside right", title="dotted:\nnew world")
    output_directory.mkdir(parents=True, exist_ok=True)
    figure.savefig(output_directory / "objectworld.png", dpi=90)
    return "\n".join(lines)


if __name__ == "__main__":
    print(run_study(int(sys.argv[2]) if len(sys.argv) > 2 else 5, None, Path(sys.argv[1])))
