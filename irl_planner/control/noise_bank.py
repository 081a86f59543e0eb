"""MPPI's precomputed control noise, and the sampler that scores it on the CPU."""

import math
from dataclasses import dataclass

import numpy as np

from irl_planner.config.control import ControlSettings
from irl_planner.control.parameters import ControllerParameters
from irl_planner.core.arrays import Floats
from irl_planner.kernels.rollout.cpu import compute_weighted_mean, make_rollout_kernel
from irl_planner.kernels.rollout.trajectory import STATE_SIZE, RolloutTables
from irl_planner.robots.models import Robot

EXTRA_COLUMNS = 4096
"""Noise columns beyond the sample count.

In each tick, each axis starts at a random column, which gives new samples without new draws.
"""

_CORRELATION_TIME = 0.6  # [s] of the noise


@dataclass(frozen=True, eq=False)
class NoiseBank:
    """The control noise, with the other constant inputs of a sampler."""

    robot: Robot
    parameters: ControllerParameters
    sample_count: int
    noise: Floats
    """(knots, 3, sample_count + EXTRA_COLUMNS) float32 perturbations of vx, vy and wz."""
    temperature: float


def make_noise_bank(
    robot: Robot, parameters: ControllerParameters, settings: ControlSettings
) -> NoiseBank:
    """Return seeded noise for `settings.batch_size` samples, scaled to the limits of `robot`.

    Each column is a first-order autoregressive process over the knots, with a log-uniform scale:
    small ones refine the current trajectory, and large ones explore other routes.
    """
    limits = robot.limits
    rng = np.random.default_rng(0)
    column_count = settings.batch_size + EXTRA_COLUMNS
    noise = rng.standard_normal((parameters.knot_count, 3, column_count), np.float32)
    correlation = math.exp(-parameters.rollout.knot_interval / _CORRELATION_TIME)
    for knot in range(1, parameters.knot_count):
        noise[knot] = correlation * noise[knot - 1] + math.sqrt(1 - correlation**2) * noise[knot]
    steering_limit = limits.vx_max / limits.min_turning_r if limits.min_turning_r else math.inf
    max_speeds = np.array(
        [limits.vx_max, min(limits.vy_max, limits.vx_max), min(limits.wz_max, steering_limit)]
    )
    log_min, log_max = np.log(sorted([settings.min_noise, settings.max_noise]))
    noise *= max_speeds[:, None] * np.exp(rng.uniform(log_min, log_max, (3, column_count)))
    horizon_distance = limits.vx_max * settings.time_steps * settings.model_dt
    temperature = settings.temperature * horizon_distance
    return NoiseBank(robot, parameters, settings.batch_size, noise, temperature)


class CpuSampler:
    """Scores the samples on one core, which leaves the others to the planner and the learner."""

    def __init__(self, noise_bank: NoiseBank) -> None:
        self._noise_bank = noise_bank
        self._rollout_kernel = make_rollout_kernel(noise_bank.robot.step)
        self._costs = np.empty(noise_bank.sample_count, np.float32)
        knot_count = noise_bank.parameters.knot_count
        self._no_trajectories = np.empty((0, knot_count, STATE_SIZE), np.float32)

    def sample_proposals(
        self, tables: RolloutTables, kernel_inputs: Floats, proposals: Floats
    ) -> None:
        """Score all samples around the knots in `kernel_inputs` against `tables`.

        This fills the MEAN and BEST entries of the (knots, 3, PROPOSAL_COUNT) `proposals`.
        """
        bank = self._noise_bank
        rollout, discs = bank.parameters.rollout, bank.parameters.discs
        self._rollout_kernel(
            tables, rollout, discs, kernel_inputs, bank.noise, self._costs, self._no_trajectories
        )
        compute_weighted_mean(kernel_inputs, bank.noise, self._costs, bank.temperature, proposals)
