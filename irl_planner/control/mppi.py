"""Model predictive path integral control (Williams et al., 2017).

    knots += Σ_k w_k · noise_k,    w_k ∝ exp(−cost_k / temperature)

Departures from the paper:

- Commands are linear between knots.
- The noise is correlated in time, has mixed scales and is precomputed in a bank.
- A penalty on velocity changes replaces the control cost.
- The weighted mean is scored too, and is replaced by the best sample if it is clearly worse, as
  when it averages the two routes around a pillar.
"""

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from irl_planner.config.control import ControlSettings
from irl_planner.control.cost_tables import CLEARANCE_MARGIN, CostTables
from irl_planner.control.noise_bank import EXTRA_COLUMNS, CpuSampler, NoiseBank, make_noise_bank
from irl_planner.control.parameters import ControllerParameters
from irl_planner.core.arrays import Floats
from irl_planner.core.motion import Pose, Velocity
from irl_planner.kernels.rollout.cpu import make_rollout_kernel
from irl_planner.kernels.rollout.knots import (
    PROPOSAL_COUNT,
    select_control_sequence,
    shift_control_sequence,
)
from irl_planner.kernels.rollout.trajectory import (
    CLEARANCE_GEOMETRY,
    DYNAMIC_OBSTACLE_COUNT,
    DYNAMIC_OBSTACLES,
    GOAL_HEADING,
    KNOTS,
    NOISE_SHIFT,
    START_STATE,
    STATE_SIZE,
)
from irl_planner.robots.models import Robot

if TYPE_CHECKING:
    from irl_planner.control.gpu_sampler import GpuSampler

_MEAN_COST_MARGIN = 3.0  # [temperatures] by which the mean may cost more than another proposal
_NOISE_SHIFT_PERIOD = 1009  # [ticks] after which the sequence of noise bank offsets repeats


class Mppi:
    """Runs one MPPI iteration per tick, warm-started from the previous control sequence."""

    def __init__(
        self,
        robot: Robot,
        parameters: ControllerParameters,
        settings: ControlSettings,
        device: str = "cpu",
    ) -> None:
        self._robot = robot
        self._parameters = parameters
        self._knot_interval = float(parameters.rollout.knot_interval)
        # The fraction of the first knot interval that one control period covers.
        self._tick_fraction = min(1 / settings.controller_frequency / self._knot_interval, 1.0)
        self.noise_bank = make_noise_bank(robot, parameters, settings)
        self.sampler = _make_sampler(self.noise_bank, device)
        self._rollout_kernel = make_rollout_kernel(robot.step)
        shifts = np.random.default_rng(1).integers(EXTRA_COLUMNS, size=(_NOISE_SHIFT_PERIOD, 3))
        self._noise_shifts = cycle(shifts.astype(np.float32))

        self.kernel_inputs = np.zeros(KNOTS + 3 * parameters.knot_count, np.float32)
        """The per-tick inputs, laid out as `kernels.rollout.trajectory` describes."""
        self._noise_shift = self.kernel_inputs[NOISE_SHIFT : NOISE_SHIFT + 3]
        self._cost_tables: CostTables | None = None
        self._proposals = np.zeros((parameters.knot_count, 3, PROPOSAL_COUNT), np.float32)
        self._proposal_costs = np.empty(PROPOSAL_COUNT, np.float32)
        self._no_trajectories = np.empty((0, parameters.knot_count, STATE_SIZE), np.float32)

    def reset_control_sequence(self) -> None:
        """Set all knots to zero."""
        self.kernel_inputs[KNOTS:] = 0

    def copy_control_sequence(self, other: "Mppi") -> None:
        """Continue from the knots of `other`, if it has as many."""
        if len(other.kernel_inputs) == len(self.kernel_inputs):
            self.kernel_inputs[KNOTS:] = other.kernel_inputs[KNOTS:]

    def compute_command(
        self,
        cost_tables: CostTables,
        pose: Pose,
        velocity: Velocity,
        dynamic_obstacles: Floats,
        elapsed: float,
    ) -> Velocity | None:
        """Update the control sequence once.

        Args:
            cost_tables: The tables of the local window.
            pose: The initial pose, in the map frame.
            velocity: The initial velocity, in the robot's frame.
            dynamic_obstacles: (M, 5) x, y [m], vx, vy [m/s] and radius [m], in the map frame.
            elapsed: Time [s] since the previous update.

        Returns:
            The target velocity for this tick, or None if every trajectory collides.
        """
        kernel_inputs, proposals, costs = self.kernel_inputs, self._proposals, self._proposal_costs
        rollout, discs = self._parameters.rollout, self._parameters.discs
        tables = cost_tables.tables
        self._update_kernel_inputs(cost_tables, dynamic_obstacles)
        start = (*cost_tables.to_window(pose), *velocity)
        min_clearance = self._robot.footprint.padding + CLEARANCE_MARGIN
        intervals = elapsed / self._knot_interval
        shift_control_sequence(
            kernel_inputs, start, tables.clearance, discs, min_clearance, intervals, proposals
        )
        self._noise_shift[:] = next(self._noise_shifts)
        self.sampler.sample_proposals(tables, kernel_inputs, proposals)

        # Score the proposals with the same kernel, by passing them as unshifted noise.
        self._noise_shift.fill(0)
        self._rollout_kernel(
            tables, rollout, discs, kernel_inputs, proposals, costs, self._no_trajectories
        )
        cost_margin = _MEAN_COST_MARGIN * self.noise_bank.temperature
        is_collision_free, command = select_control_sequence(
            kernel_inputs, tables.speed, rollout, proposals, costs, cost_margin, self._tick_fraction
        )
        return command if is_collision_free else None

    def get_trajectories(self, count: int) -> Floats:
        """Return (`count`, knots + 1, 2) map-frame x, y: the selected trajectory, then samples.

        `count` is limited to the sample count. The result is empty before the first update.
        """
        parameters = self._parameters
        cost_tables = self._cost_tables
        if cost_tables is None:
            return np.empty((0, parameters.knot_count + 1, 2))
        count = min(count, self.noise_bank.sample_count)
        costs = np.empty(count, np.float32)
        trajectories = np.empty((count, parameters.knot_count, STATE_SIZE), np.float32)
        noise = self.noise_bank.noise[..., :count].copy()
        noise[..., :1] = 0
        self._rollout_kernel(
            cost_tables.tables,
            parameters.rollout,
            parameters.discs,
            self.kernel_inputs,
            noise,
            costs,
            trajectories,
        )
        start = np.broadcast_to(self.kernel_inputs[START_STATE : START_STATE + 2], (count, 1, 2))
        return cost_tables.frame.to_world(np.concatenate([start, trajectories[..., :2]], axis=1))

    def _update_kernel_inputs(self, cost_tables: CostTables, dynamic_obstacles: Floats) -> None:
        inputs = self.kernel_inputs
        if cost_tables is not self._cost_tables:
            self._cost_tables = cost_tables
            inputs[GOAL_HEADING : GOAL_HEADING + 3] = cost_tables.goal_heading
            inputs[CLEARANCE_GEOMETRY : CLEARANCE_GEOMETRY + 4] = cost_tables.clearance_geometry
        inputs[DYNAMIC_OBSTACLE_COUNT] = len(dynamic_obstacles)
        if len(dynamic_obstacles):
            positions, velocities = dynamic_obstacles[:, :2], dynamic_obstacles[:, 2:4]
            rows = inputs[DYNAMIC_OBSTACLES:KNOTS].reshape(-1, 5)[: len(dynamic_obstacles)]
            rows[:, :2] = cost_tables.frame.to_cells(positions)
            rows[:, 2:4] = cost_tables.frame.to_cells(positions + velocities) - rows[:, :2]
            rows[:, 4] = dynamic_obstacles[:, 4] + self._robot.footprint.circumscribed_radius


def _make_sampler(noise_bank: NoiseBank, device: str) -> "CpuSampler | GpuSampler":
    if device == "cpu":
        return CpuSampler(noise_bank)
    from irl_planner.control.gpu_sampler import GpuSampler

    return GpuSampler(noise_bank)
