"""Our dynamics and cost for a round differential robot, written for pytorch-mppi.

The implementation favours the library. The state is minimal, one call computes a step and its
cost, only the last step of each knot interval is scored, as in ours, and both types of step can be
compiled. On a GPU, a whole update can also be replayed as one CUDA graph.
"""

from collections.abc import Callable

import numpy as np
import torch
from pytorch_mppi import MPPI

from irl_planner.kernels.rollout import trajectory
from irl_planner.kernels.rollout.trajectory import (
    ENTRIES_PER_NODE,
    RolloutParameters,
    RolloutTables,
)

# A state's first six columns are the motion: x, y, cos, sin, vx and wz. The others:
SPEED_LIMIT_COLUMN = 6
COST_COLUMN = 7  # the cost of the step that led to the state
KNOT_MOTION_COLUMNS = slice(8, None)  # the motion at the start of the knot interval

PROXIMITY_WEIGHT = float(trajectory.PROXIMITY_WEIGHT)
INFLATION_RADIUS = float(trajectory.INFLATION_RADIUS)
LATERAL_PENALTY = float(trajectory.LATERAL_PENALTY)
REVERSE_PENALTY = float(trajectory.REVERSE_PENALTY)
COLLISION_COST = float(trajectory.COLLISION_COST)


class PeerProblem:
    """The dynamics and running cost of `irl_planner.kernels.rollout.trajectory`, in torch.

    Args:
        tables: The cost tables of the local window.
        parameters: The limits, step counts and weights.
        robot_radius: Radius [m] of the footprint.
        kernel_inputs: `Mppi.kernel_inputs`, which holds the start state and the goal heading.
        device: "cpu" or "cuda".
        compiled: Whether the two step functions go through `torch.compile`.
    """

    def __init__(
        self,
        tables: RolloutTables,
        parameters: RolloutParameters,
        robot_radius: float,
        kernel_inputs: np.ndarray,
        device: str,
        compiled: bool,
    ) -> None:
        self.tables = RolloutTables(*(torch.from_numpy(table).to(device) for table in tables))
        self.limits = type(parameters.limits)(*map(float, parameters.limits))
        self.dt = float(parameters.dt)
        self.node_count = int(parameters.node_count)
        self.nodes_per_metre = float(parameters.nodes_per_metre)
        self.robot_radius = robot_radius
        self.strides = (
            ENTRIES_PER_NODE,
            ENTRIES_PER_NODE * self.node_count,
        )  # of a column and a row of nodes
        self.step_count = parameters.step_count
        self.steps_per_knot = parameters.steps_per_knot
        self.smoothness_weights = tuple(map(float, parameters.smoothness_weights))
        self.progress_weight = torch.tensor(float(parameters.progress_weight), device=device)
        self.terminal_weight = torch.tensor(float(parameters.progress_weight) + 1, device=device)
        geometry = trajectory.get_clearance_geometry(kernel_inputs)
        self.clearance_geometry = tuple(map(float, geometry))
        self.min_clearance = float(kernel_inputs[trajectory.MIN_CLEARANCE])
        self.goal_heading = kernel_inputs[trajectory.GOAL_HEADING :][:3].tolist()
        x, y, cos, sin, vx, _, wz = map(float, trajectory.get_start_state(kernel_inputs))
        motion = [x, y, cos, sin, vx, wz]
        self.start_state = torch.tensor([*motion, self.limits.vx_max, 0.0, *motion], device=device)
        self.unscored_step = self._take_unscored_step
        self.scored_step = self._take_scored_step
        if compiled:
            self.unscored_step = torch.compile(self.unscored_step, dynamic=False)
            self.scored_step = torch.compile(self.scored_step, dynamic=False)

    def advance_state(self, state, action, step_index):
        """Return the (samples, 14) `state` after the (samples, 2) `action`, which is vx and wz."""
        if step_index == self.step_count - 1:
            return self.scored_step(state, action, self.terminal_weight)
        if (step_index + 1) % self.steps_per_knot == 0:
            return self.scored_step(state, action, self.progress_weight)
        return self.unscored_step(state.contiguous(), action)

    @staticmethod
    def get_running_cost(state, action, step_index):
        """Return the (samples,) cost that `advance_state` stored in `state`."""
        return state[:, COST_COLUMN]

    def _integrate_motion(self, state, action):
        limits, dt = self.limits, self.dt
        x, y, cos, sin, vx, wz, speed_limit = state[:, :COST_COLUMN].unbind(1)
        max_change = limits.ax_max * dt
        vx = action[:, 0].clamp(-speed_limit, speed_limit).clamp(vx - max_change, vx + max_change)
        wz = action[:, 1].clamp(wz - limits.az_max * dt, wz + limits.az_max * dt)
        # Rotate by half of the turn, move along the chord, and rotate again. Taylor series
        # replace the trigonometric functions.
        half_turn = 0.5 * dt * wz
        chord_ratio = 1 - half_turn * half_turn / 6
        turn_cos = 1 - half_turn * half_turn * (0.5 - half_turn * half_turn / 24)
        turn_sin = half_turn * chord_ratio
        cos, sin = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
        x, y = x + vx * cos * chord_ratio * dt, y + vx * sin * chord_ratio * dt
        return x, y, cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin, vx, wz

    def _take_unscored_step(self, state, action):
        motion = self._integrate_motion(state, action)
        speed_limit = state[:, SPEED_LIMIT_COLUMN]
        cost = torch.zeros_like(motion[0])
        return torch.stack([*motion, speed_limit, cost, *state[:, KNOT_MOTION_COLUMNS].T], 1)

    def _take_scored_step(self, state, action, cost_to_go_weight):
        """Take the last step of a knot interval, and score the whole interval."""
        motion = self._integrate_motion(state, action)
        x, y, cos, sin, vx, wz = motion
        x0, y0, cos0, sin0, vx0, wz0 = state[:, KNOT_MOTION_COLUMNS].unbind(1)
        clearance = self._interpolate_clearance(x, y) - self.robot_radius

        dx, dy = x - x0, y - y0
        direction, fraction = split_position(compute_direction_index(dx, dy), ENTRIES_PER_NODE + 1)
        node = self._find_nearest_node(x0 + dx / 2, y0 + dy / 2)
        learned_cost = interpolate_table(
            self.tables.cost, node * ENTRIES_PER_NODE + direction, fraction
        )
        proximity_cost = PROXIMITY_WEIGHT * (1 - clearance / INFLATION_RADIUS).clamp(0, 4) ** 2
        mean_cos, mean_sin = (cos + cos0) / 2, (sin + sin0) / 2
        forward = dx * mean_cos + dy * mean_sin
        lateral = dy * mean_cos - dx * mean_sin
        distance = (forward**2 + lateral**2).sqrt() + LATERAL_PENALTY * lateral.abs()
        cost = (learned_cost + proximity_cost) * (distance + REVERSE_PENALTY * (-forward).relu())

        goal_cos, goal_sin, cost_per_radian = self.goal_heading
        heading_cost = cost_per_radian * ((cos - goal_cos) ** 2 + (sin - goal_sin) ** 2).sqrt()
        cost_to_go = self._interpolate_cost_to_go(x, y, cos, sin)
        cost = cost + cost_to_go_weight * (cost_to_go + heading_cost / (1 + 4 * cost_to_go**2))
        linear_weight, angular_weight = self.smoothness_weights
        cost = cost + linear_weight * (vx - vx0) ** 2 + angular_weight * (wz - wz0) ** 2
        penetration = self.min_clearance - clearance
        cost = cost + (penetration > 0) * COLLISION_COST * (1 + penetration)
        speed_limit = self.tables.speed[self._find_nearest_node(x, y)]
        return torch.stack([*motion, speed_limit, cost, *motion], 1)

    def _interpolate_clearance(self, x, y):
        origin_x, origin_y, cells_per_metre, side_cells = self.clearance_geometry
        column, s = split_position((x - origin_x) * cells_per_metre, side_cells)
        row, t = split_position((y - origin_y) * cells_per_metre, side_cells)
        lower = interpolate_table(self.tables.clearance, row * int(side_cells) + column, s)
        upper = interpolate_table(self.tables.clearance, (row + 1) * int(side_cells) + column, s)
        return lower.lerp(upper, t)

    def _find_nearest_node(self, x, y):
        row, _ = split_position(y * self.nodes_per_metre + 0.5, self.node_count)
        column, _ = split_position(x * self.nodes_per_metre + 0.5, self.node_count)
        return row * self.node_count + column

    def _interpolate_cost_to_go(self, x, y, cos, sin):
        """Interpolate on the simplex that contains the pose, with 4 look-ups instead of 8."""
        column, s = split_position(x * self.nodes_per_metre, self.node_count)
        row, t = split_position(y * self.nodes_per_metre, self.node_count)
        heading, r = split_position(compute_direction_index(cos, sin), ENTRIES_PER_NODE + 1)
        index = (row * self.node_count + column) * ENTRIES_PER_NODE + heading

        # Sort the fractions s, t and r, and find the strides of the largest and the smallest.
        column_stride, row_stride = self.strides
        largest, smallest = s.maximum(t), s.minimum(t)
        first_stride = torch.where(r > largest, 1, torch.where(s > t, column_stride, row_stride))
        last_stride = torch.where(r < smallest, 1, torch.where(s > t, row_stride, column_stride))
        median = r.clamp(smallest, largest)
        largest, smallest = r.maximum(largest), r.minimum(smallest)

        table = self.tables.cost_to_go
        opposite = index + sum(self.strides) + 1
        return (
            (1 - largest) * table[index]
            + (largest - median) * table[index + first_stride]
            + (median - smallest) * table[opposite - last_stride]
            + smallest * table[opposite]
        )


def split_position(position, entry_count):
    """Return the integer part and the fraction of `position`, clamped to `entry_count` entries."""
    position = position.clamp(0, entry_count - 1 - 1 / 32)
    index = position.long()
    return index, position - index


def interpolate_table(table, index, fraction):
    """Return the value at `fraction` of the way from `table[index]` to the next entry."""
    return table[index].lerp(table[index + 1], fraction)


def compute_direction_index(dx, dy):
    """Return the position of the vector `dx`, `dy` among the 16 lattice directions, in 0..16."""
    abs_dx, abs_dy = dx.abs(), dy.abs()
    slope = 2 * abs_dx.minimum(abs_dy) / (abs_dx.maximum(abs_dy) + 1e-12)
    index = torch.where(abs_dy > abs_dx, 4 - slope, slope)
    index = torch.where(dx < 0, 8 - index, index)
    return torch.where(dy < 0, 16 - index, index).clamp(0, 15.999)


def make_peer_update(
    problem: PeerProblem, sample_count: int, temperature: float, use_cuda_graph: bool = False
) -> Callable[[], torch.Tensor]:
    """Return a function that runs one update on `problem`, from a host state to a host command."""
    limits = problem.limits
    controller = MPPI(
        problem.advance_state,
        problem.get_running_cost,
        nx=len(problem.start_state),
        noise_sigma=torch.diag(torch.tensor([0.2, 0.4]) ** 2),
        num_samples=sample_count,
        horizon=problem.step_count,
        device=problem.start_state.device,
        lambda_=temperature,
        u_min=torch.tensor([limits.vx_min, -limits.wz_max]),
        u_max=torch.tensor([limits.vx_max, limits.wz_max]),
        step_dependent_dynamics=True,
    )
    host_state = problem.start_state.cpu()

    @torch.no_grad()
    def run_update():
        return controller.command(host_state).cpu()

    if not use_cuda_graph:
        return run_update
    run_update()
    control_sequence = controller.U
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        command = controller.command(problem.start_state)
        control_sequence.copy_(controller.U)

    def replay_graph():
        problem.start_state.copy_(host_state)
        graph.replay()
        return command.cpu()

    # The graph holds raw pointers to these tensors, so they must not be freed.
    replay_graph.keep_alive = controller, control_sequence
    return replay_graph


def compute_sequence_cost(problem: PeerProblem, commands: np.ndarray) -> float:
    """Return the cost in `problem` of (steps, 2) `commands`: vx [m/s] and wz [rad/s]."""
    state = problem.start_state[None]
    total_cost = 0.0
    for step_index, action in enumerate(torch.from_numpy(commands).to(state)):
        state = problem.advance_state(state, action[None], step_index)
        total_cost += float(state[0, COST_COLUMN])
    return total_cost
