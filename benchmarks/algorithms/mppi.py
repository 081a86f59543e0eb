"""One whole MPPI update, from state to command, against pytorch-mppi on the same problem.

Both run on one CPU thread or on one GPU. The peer's time is the better of eager and compiled, and
the peer must first reproduce our cost for our trajectory. The cost tables change about once a
second while driving, so they are built outside the timing for both; `tick` includes them.

The two do not do equal work. Ours reuses a noise bank with one value per knot, and is timed in
bursts. The peer draws new noise for every step, and only its single step is compiled.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from timing import time_interleaved

from algorithms.mppi_peer import PeerProblem, compute_sequence_cost, make_peer_update
from irl_planner.config.control import ControlSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.control.cost_tables import CostTables, build_cost_tables
from irl_planner.control.local_map import LocalMap
from irl_planner.control.mppi import Mppi
from irl_planner.control.parameters import compute_parameters
from irl_planner.control.reference_path import ReferencePath
from irl_planner.kernels.rollout import trajectory
from irl_planner.kernels.rollout.cpu import make_rollout_kernel
from irl_planner.model.default import make_default_model
from irl_planner.planning.planner import Planner
from irl_planner.robots.models import make_robot
from irl_planner.sim.worlds import make_world

DEVICES = ("cpu", "cuda")
CASES = {"cpu": [(2048, 100), (1000, 56), (16384, 100)], "cuda": [(2048, 100), (65536, 100)]}
"""The sample count and step count of each case, by device."""
ROBOT_RADIUS = 0.2  # [m], as in the default `RobotSettings`
WARM_UP_COUNT = 20  # updates that converge our control sequence before the timing
BURST_LENGTH = 20
"""Our updates per timing. One alone ends before the caches and the GPU's clock have recovered."""


def run_benchmark(device: str, data_directory: Path | None) -> list[dict]:
    """Return a row for each of the `CASES` of `device`."""
    world = make_world("clutter", 0)
    planner = Planner(make_default_model(0.2), world.map, robot_radius=0.24, device="cpu")
    start, goal = world.sample_trips(1, 0, min_distance=10.0)[0]
    path = ReferencePath.from_plan(planner.plan(start, goal), None, world.map, planner.field)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return [
            time_updates(path, sample_count, step_count, device)
            for sample_count, step_count in CASES[device]
        ]
    finally:
        torch.set_num_threads(thread_count)


def make_our_update(
    path: ReferencePath, sample_count: int, step_count: int, device: str
) -> tuple[Mppi, CostTables, Callable]:
    """Return our optimiser, its cost tables and a function that runs one update.

    The robot is at the start of `path` and moves along it at 0.3 m/s.
    """
    settings = ControlSettings(batch_size=sample_count, time_steps=step_count)
    robot = make_robot(RobotSettings())
    parameters = compute_parameters(robot, settings)
    x, y = path.points[0].tolist()
    dx, dy = path.points[5] - path.points[0]
    pose = (x, y, float(np.arctan2(dy, dx)))
    local_map = LocalMap.from_map(path.map, (x, y), parameters.window_half_size)
    cost_tables = build_cost_tables(path, 0, (x, y), local_map, robot, parameters, settings)
    mppi = Mppi(robot, parameters, settings, device)
    dynamic_obstacles = np.empty((0, 5))

    def run_update():
        return mppi.compute_command(cost_tables, pose, (0.3, 0.0, 0.0), dynamic_obstacles, 0.05)

    return mppi, cost_tables, run_update


def time_updates(path: ReferencePath, sample_count: int, step_count: int, device: str) -> dict:
    """Return the row for `sample_count` samples of `step_count` steps along `path`."""
    mppi, cost_tables, run_update = make_our_update(path, sample_count, step_count, device)
    for _ in range(WARM_UP_COUNT):
        run_update()
    parameters = mppi.noise_bank.parameters.rollout
    temperature = mppi.noise_bank.temperature

    def make_problem(compiled: bool) -> PeerProblem:
        return PeerProblem(
            cost_tables.tables, parameters, ROBOT_RADIUS, mppi.kernel_inputs, device, compiled
        )

    eager_problem = make_problem(compiled=False)
    compiled_problem = make_problem(compiled=True)
    check_equal_cost(mppi, cost_tables, eager_problem)
    peers = {
        "eager": make_peer_update(eager_problem, sample_count, temperature),
        "compiled": make_peer_update(compiled_problem, sample_count, temperature),
    }
    if device == "cuda":
        peers["graph"] = make_peer_update(
            compiled_problem, sample_count, temperature, use_cuda_graph=True
        )

    def run_burst() -> None:
        for _ in range(BURST_LENGTH):
            run_update()

    times = time_interleaved({"ours": run_burst, **peers})
    fastest_mode = min(("eager", "compiled"), key=times.get)
    return {
        "case": f"{sample_count} x {step_count}",
        "ours_s": times["ours"] / BURST_LENGTH,
        "peer": f"pytorch-mppi, {fastest_mode}",
        "peer_s": times[fastest_mode],
        **{f"{mode}_s": times[mode] for mode in peers},
    }


def check_equal_cost(mppi: Mppi, cost_tables: CostTables, problem: PeerProblem) -> None:
    """Raise AssertionError unless `problem` gives our cost for the control sequence of `mppi`."""
    parameters = mppi.noise_bank.parameters
    kernel_inputs = mppi.kernel_inputs.copy()
    knots = kernel_inputs[trajectory.KNOTS :].reshape(-1, 3)
    # Stay below all speed limits, which the two implementations apply differently.
    knots[:, 0] = knots[:, 0].clip(0, 0.2)
    costs = np.empty(1, np.float32)
    no_traces = np.empty((0, parameters.knot_count, 7), np.float32)
    zero_noise = np.zeros((parameters.knot_count, 3, 1), np.float32)
    rollout = parameters.rollout
    roll_out = make_rollout_kernel(mppi.noise_bank.robot.step)
    roll_out(
        cost_tables.tables, rollout, parameters.discs, kernel_inputs, zero_noise, costs, no_traces
    )

    step_times = np.arange(1, rollout.step_count + 1) / rollout.steps_per_knot  # [knot intervals]
    velocities = np.vstack([trajectory.get_start_state(kernel_inputs)[4:], knots])
    knot_times = np.arange(len(velocities))
    vx = np.interp(step_times, knot_times, velocities[:, 0])
    wz = np.interp(step_times, knot_times, velocities[:, 2])
    peer_cost = compute_sequence_cost(problem, np.column_stack([vx, wz]))
    if not np.isclose(peer_cost, costs[0], rtol=1e-3):
        raise AssertionError(f"the peer's cost is {peer_cost}; expected our cost, {costs[0]}")
