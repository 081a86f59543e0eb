"""Bimodal demonstrations: the operator passes a tree on either side, equally often.

The unimodal policy is a Gaussian over the lateral offset at which a path passes the tree. It is
trained on each divergence in two ways: directly, against a kernel density of the operator's
offsets, and on the critic of `fdiv`. This package's models follow; their policy is unimodal only
within each steering step.
"""

from pathlib import Path

import numpy as np
import torch
from torch.distributions import Normal

from irl_planner import Planner
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import PlanningError
from irl_planner.core.grid_map import GridMap
from irl_planner.learners.imitation.base import apply_gradient_step
from irl_planner.learners.imitation.fdiv import Critic
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world
from studies.trials import format_mean_std, format_table, make_panels, run_trials, train_variant

COLLISION_RADIUS = 1.0  # [m] from the tree's centre: its radius plus the robot's
DEMONSTRATION_COUNT = 16
SAMPLE_COUNT = 400  # drawn from a policy or a model
TRAINING_STEPS = 300  # of the Gaussian policy
KERNEL_BANDWIDTH = 0.15  # [m]
GAUSSIAN_VARIANTS = [
    f"Gaussian, {divergence} {estimator}"
    for estimator in ("direct", "critic")
    for divergence in ("kl", "reverse-kl")
]
MODEL_VARIANTS = ("maxent", "fdiv kl", "fdiv reverse-kl")
HEADINGS = (
    "",
    "majority side [%]",
    "other side [%]",
    "into the tree [%]",
    "plan from its centre [m]",
)


def make_scene(seed: int) -> tuple[GridMap, np.ndarray, list[Demonstration]]:
    """Return the map, the tree's centre [m], and eastward demonstrations on alternating sides."""
    world = make_world("tree", seed)
    operator = Operator(world, None, seed)
    centre = world.map.grid.compute_corners().mean(axis=0)
    start, goal = np.add(centre, [(-5, 0), (5, 0)])
    demonstrations = []
    for index in range(DEMONSTRATION_COUNT):
        points = operator.plan_route(start, goal)[:, :2] - centre
        side = 1 if index % 2 == 0 else -1
        points[:, 1] *= np.sign(get_lateral_offset(points)) * side
        demonstrations.append(Demonstration(str(index), str(index), points + centre, world.map))
    return world.map, centre, demonstrations


def get_lateral_offset(points: np.ndarray) -> float:
    """Return how far [m] north of the tree a path passes, from (N, 2) `points` relative to it."""
    return points[np.abs(points[:, 0]).argmin(), 1]


def run_gaussian_trial(seed: int, variant: str) -> dict:
    """Train the Gaussian `variant`; return its sampled offsets [m] and its mean as the plan."""
    _, centre, demonstrations = make_scene(seed)
    offsets = [[get_lateral_offset(demo.points - centre)] for demo in demonstrations]
    demonstrated = torch.tensor(offsets, dtype=torch.float32)
    divergence, estimator = variant.removeprefix("Gaussian, ").split()
    random = torch.Generator().manual_seed(seed)
    critic = Critic(1, divergence, seed)
    parameters = torch.tensor([0.0, 0.5], requires_grad=True)  # mean and log standard deviation
    optimiser = torch.optim.Adam([parameters], betas=(0.5, 0.99))
    for step in range(TRAINING_STEPS):
        optimiser.param_groups[0]["lr"] = 0.04 * (1 - step / TRAINING_STEPS)
        policy = Normal(parameters[0], parameters[1].exp())
        sampled = policy.mean + policy.stddev * torch.randn(SAMPLE_COUNT, 1, generator=random)
        if estimator == "critic":
            sampled = sampled.detach()
            critic.fit_samples(demonstrated, sampled, 3)
            costs = critic.compute_costs(sampled).detach()
            loss = policy.log_prob(sampled[:, 0]) * (costs - costs.mean()) / (costs.std() + 1e-8)
        elif divergence == "kl":
            loss = -policy.log_prob(demonstrated)
        else:
            kernels = Normal(demonstrated.T, KERNEL_BANDWIDTH)
            loss = -policy.entropy() - kernels.log_prob(sampled).logsumexp(dim=1)
        apply_gradient_step(optimiser, loss.mean())
    return {"offsets": sampled[:, 0].tolist(), "plan": parameters[0].item()}


def run_model_trial(seed: int, variant: str) -> dict:
    """Train the model `variant`; return the offsets [m] of its samples and its plan, or NaN."""
    grid_map, centre, demonstrations = make_scene(seed)
    model, _ = train_variant(demonstrations, variant, seed)
    planner = Planner(model, grid_map, device="cpu")
    start, goal = demonstrations[0].points[[0, -1]]
    try:
        samples = planner.sample(start, goal, SAMPLE_COUNT, seed)
        plan = planner.plan(start, goal)
    except PlanningError:
        return {"offsets": [np.nan] * SAMPLE_COUNT, "plan": np.nan}
    return {
        "offsets": [get_lateral_offset(path - centre) for path in samples],
        "plan": get_lateral_offset(plan.path - centre),
    }


def run_study(seed_count: int, data_directory: Path | None, output_directory: Path) -> str:
    """Write tree.png to `output_directory`; return the table over `seed_count` seeds."""
    results = {}
    for variant in GAUSSIAN_VARIANTS:
        results[variant] = run_trials(run_gaussian_trial, seed_count, output_directory, variant)
    for variant in MODEL_VARIANTS:
        results[variant] = run_trials(run_model_trial, seed_count, output_directory, variant)
    figure, panels = make_panels(len(results), 2.4, sharey=True)
    rows = []
    for axes, (variant, metrics) in zip(panels, results.items(), strict=True):
        offsets = metrics["offsets"]
        north = (offsets >= COLLISION_RADIUS).mean(axis=1)
        south = (offsets <= -COLLISION_RADIUS).mean(axis=1)
        colliding = (np.abs(offsets) < COLLISION_RADIUS).mean(axis=1)
        fractions = (np.maximum(north, south), np.minimum(north, south), colliding)
        percentages = [format_mean_std(100 * fraction, 0) for fraction in fractions]
        rows.append([variant, *percentages, format_mean_std(np.abs(metrics["plan"]))])
        axes.axhspan(-COLLISION_RADIUS, COLLISION_RADIUS, color="C2", alpha=0.2, linewidth=0)
        axes.hist(offsets[0], np.linspace(-3.5, 3.5, 36), orientation="horizontal")
        axes.set_title(variant.replace(", ", "\n"), fontsize="medium")
        axes.set_xticks([])
    panels[0].set_ylabel("north of the tree [m]")
    figure.savefig(output_directory / "tree.png")
    return format_table(HEADINGS, rows)
