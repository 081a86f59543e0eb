"""Convergence of the sampled gradients and of the divergence estimates to the exact values.

The gradient is that of one demonstration in a 4 x 3 m room with a pillar, with respect to the cost
of every cell and direction. The divergences are between two normal distributions, and are
estimated on new samples.
"""

import math
from pathlib import Path

import numpy as np
import torch
from scipy import integrate, stats

from irl_planner.config.training import DIVERGENCES, TrainingSettings
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import OCCUPIED, GridMap
from irl_planner.core.paths import resample_path
from irl_planner.core.progress import ignore_progress
from irl_planner.kernels.lattice import Lattice
from irl_planner.learners.batch import Batch
from irl_planner.learners.examples import make_examples
from irl_planner.learners.imitation.fdiv import Critic
from irl_planner.learners.methods import METHODS
from irl_planner.model.features.specification import FeatureSpec
from studies.trials import format_table, make_panels, run_trials

SAMPLE_COUNTS = (100, 1_000, 10_000)
# The operator's normal distribution. The policy's is the standard normal distribution.
MEAN = 0.7
STD = 0.85


def compute_exact_divergences() -> dict[str, float]:
    """Return each divergence by name: "js" and "gan" by quadrature, the others in closed form."""
    p = stats.norm(MEAN, STD).pdf
    q = stats.norm.pdf
    variance = STD**2
    twice_js, _ = integrate.quad(
        lambda x: sum(f(x) * np.log(2 * f(x) / (p(x) + q(x))) for f in (p, q)), -9, 9
    )
    overlap = math.sqrt(2 * STD / (1 + variance)) * math.exp(-(MEAN**2) / (4 * (1 + variance)))
    return {
        "kl": (variance + MEAN**2 - 1) / 2 - math.log(STD),
        "reverse-kl": ((1 + MEAN**2) / variance - 1) / 2 + math.log(STD),
        "pearson": math.exp(MEAN**2 / (2 - variance)) / math.sqrt(variance * (2 - variance)) - 1,
        "hellinger": 2 - 2 * overlap,
        "js": twice_js / 2,
        "gan": twice_js - math.log(4),
    }


def estimate_divergence(seed: int, divergence: str, sample_count: int) -> dict:
    """Return the estimate of `divergence` by a critic fitted to `sample_count` samples of each."""
    random = np.random.default_rng(seed)
    critic = Critic(1, divergence, seed)

    def draw_samples(count: int) -> tuple[torch.Tensor, torch.Tensor]:
        operator_samples = torch.tensor(random.normal(MEAN, STD, (count, 1)), dtype=torch.float32)
        policy_samples = torch.tensor(random.normal(0, 1, (count, 1)), dtype=torch.float32)
        return operator_samples, policy_samples

    critic.fit_samples(*draw_samples(sample_count), steps=150 + sample_count // 12)
    return {"estimate": critic.estimate_divergence(*draw_samples(100_000)).item()}


def measure_gradient_error(seed: int, method: str, sample_count: int) -> dict:
    """Return the relative error of the gradient that `method` gets from `sample_count` paths."""
    occupancy = np.zeros((15, 20), np.int8)
    occupancy[7, 10] = OCCUPIED
    room = GridMap(Grid(occupancy.shape, 0.2), occupancy)
    track = resample_path(np.array([(0.7, 1.5), (2.1, 2.3), (3.3, 1.5)]), 0.05)
    demonstrations = [Demonstration("pillar", "pillar", track, room)]
    feature_spec = FeatureSpec.make_default(0.2, 0.2)
    batch = Batch(make_examples(demonstrations, feature_spec, ignore_progress))
    cost = np.random.default_rng(seed).uniform(2.3, 3.3, (*batch.moves.shape, 16))
    lattice = Lattice(cost.astype(np.float32), batch.moves)
    settings = TrainingSettings(seed=seed, samples=sample_count, path_noise=0)
    exact, sampled = (
        METHODS[name].cost(settings).compute_loss_and_gradient(batch, lattice).gradient
        for name in ("maxent", method)
    )
    return {"error": float(np.linalg.norm(sampled - exact) / np.linalg.norm(exact))}


def run_study(seed_count: int, data_directory: Path | None, output_directory: Path) -> str:
    """Write estimators.png to `output_directory`; return the gradient and divergence tables."""
    figure, (gradient_axes, divergence_axes) = make_panels(2)
    gradient_rows = []
    for method in ("sampled", "relent", "local"):
        results = [
            run_trials(measure_gradient_error, seed_count, output_directory, method, count)
            for count in SAMPLE_COUNTS
        ]
        errors = [metrics["error"].mean() for metrics in results]
        gradient_axes.loglog(SAMPLE_COUNTS, errors, "o-", label=method)
        gradient_rows.append([method, *(f"{error:.2%}" for error in errors)])

    divergence_rows = []
    exact = compute_exact_divergences()
    for name in DIVERGENCES:
        estimates_by_count = [
            run_trials(estimate_divergence, seed_count, output_directory, name, count)["estimate"]
            for count in SAMPLE_COUNTS
        ]
        errors = [np.abs(estimates - exact[name]).mean() for estimates in estimates_by_count]
        divergence_axes.loglog(SAMPLE_COUNTS, errors, "o-", label=name)
        means = [f"{estimates.mean():.3f}" for estimates in estimates_by_count]
        divergence_rows.append([name, *means, f"{exact[name]:.3f}"])

    gradient_axes.set(xlabel="samples", ylabel="relative error of the gradient")
    divergence_axes.set(xlabel="samples", ylabel="error of the divergence")
    gradient_axes.legend()
    divergence_axes.legend(ncols=2, fontsize="small")
    figure.savefig(output_directory / "estimators.png")
    count_headings = [f"{count:,} samples" for count in SAMPLE_COUNTS]
    gradient_table = format_table(["gradient's error", *count_headings], gradient_rows)
    divergence_table = format_table(["divergence", *count_headings, "exact"], divergence_rows)
    return f"{gradient_table}\n\n{divergence_table}"
