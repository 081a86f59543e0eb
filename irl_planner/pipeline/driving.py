"""Closed-loop driving to one goal in the built-in simulator."""

from collections.abc import Iterator, Sequence

import numpy as np

from irl_planner.config.settings import Settings
from irl_planner.core.grid_map import GridMap
from irl_planner.core.progress import ProgressCallback, ignore_progress
from irl_planner.core.tick import Status, Tick
from irl_planner.model.cost_source import CostSource
from irl_planner.model.robot_description import resolve_settings
from irl_planner.navigation.drive_result import DriveResult, Snapshot
from irl_planner.pipeline.navigator import Navigator
from irl_planner.sim.simulator import Pedestrian, Simulator

_SNAPSHOT_PERIOD = 0.25  # [s]
_TRAJECTORIES_PER_SNAPSHOT = 24
_OUTLINE_SPACING = 0.05  # [m] between the points of `DriveResult.outline`


def drive(
    model: CostSource,
    grid_map: GridMap,
    start: Sequence[float],
    goal: Sequence[float],
    settings: Settings | None = None,
    *,
    world: GridMap | None = None,
    pedestrians: Sequence[Pedestrian] = (),
    progress: ProgressCallback = ignore_progress,
) -> DriveResult:
    """Simulate a drive from `start` to `goal`, and return its track and outcome.

    Args:
        model: The cost to plan and drive on.
        grid_map: The map that the navigator is given.
        start: x, y [m] and yaw [rad] in the map frame.
        goal: x, y [m] and, optionally, yaw [rad] in the map frame.
        settings: The robot, control and simulation settings. Robot settings that are not explicit
            come from `model`.
        world: The simulator's ground-truth map, if it differs from `grid_map`.
        pedestrians: The simulated pedestrians.
        progress: Callback for the distance covered.
    """
    settings = resolve_settings(settings or Settings(), model)
    simulator = Simulator(
        world or grid_map, start, settings.robot, settings.simulation, pedestrians=pedestrians
    )
    navigator = Navigator(model, grid_map, settings)
    navigator.set_goal(goal)
    return record_trip(navigator, simulator, settings, progress)


def run_closed_loop(
    navigator: Navigator, simulator: Simulator, settings: Settings
) -> Iterator[Tick]:
    """Yield the ticks of `navigator` indefinitely, at the control and scan rates in `settings`.

    `simulator` executes a tick's command when the next tick is requested.
    """
    period = 1 / settings.control.controller_frequency
    next_scan_time = simulator.time
    while True:
        if simulator.time >= next_scan_time - 1e-6:
            navigator.observe(simulator.measure_rays())
            next_scan_time += 1 / settings.simulation.scan_frequency
        tick = navigator.tick(simulator.time, simulator.measure_state())
        yield tick
        simulator.step(tick.command, period)


def record_trip(
    navigator: Navigator,
    simulator: Simulator,
    settings: Settings,
    progress: ProgressCallback = ignore_progress,
) -> DriveResult:
    """Run `navigator`, which must have a goal, in `simulator` and return the recorded drive.

    The drive ends on arrival, failure or collision, or after `settings.simulation.time_limit`.
    """
    track = []
    snapshots = []
    initial_plan = None
    max_remaining = 0.0
    time_limit = settings.simulation.time_limit
    start_time = next_snapshot_time = simulator.time
    for tick in run_closed_loop(navigator, simulator, settings):
        vx, _, wz = simulator.velocity
        track.append((simulator.time, *simulator.pose, vx, wz))
        if initial_plan is None:
            initial_plan = navigator.plan
        max_remaining = max(max_remaining, tick.remaining)
        message = tick.message
        is_finished = tick.status not in (Status.DRIVING, Status.WAITING)
        if simulator.collisions:
            is_finished = True
            hit = simulator.collisions[0]
            message = f"the robot collided with {hit.obstacle} at ({hit.x:.2f}, {hit.y:.2f})"
        elif not is_finished and simulator.time - start_time > time_limit:
            is_finished = True
            message = f"goal not reached within simulation.time_limit ({time_limit:g} s)"
            if tick.message:
                message += f": {tick.message}"
        if is_finished or simulator.time >= next_snapshot_time - 1e-6:
            snapshots.append(_take_snapshot(len(track) - 1, navigator, simulator))
            next_snapshot_time += _SNAPSHOT_PERIOD
            progress("driving [m]", round(max_remaining - tick.remaining), round(max_remaining))
        if is_finished:
            break
    return DriveResult(
        track=np.array(track),
        arrived=tick.status is Status.ARRIVED and not simulator.collisions,
        reason=tick.reason,
        message=message,
        collisions=tuple(simulator.collisions),
        plan=initial_plan,
        snapshots=tuple(snapshots),
        outline=simulator.robot.footprint.sample_outline(_OUTLINE_SPACING),
    )


def _take_snapshot(row: int, navigator: Navigator, simulator: Simulator) -> Snapshot:
    trajectories = navigator.get_trajectories(_TRAJECTORIES_PER_SNAPSHOT).astype(np.float32)
    return Snapshot(row, navigator.plan, trajectories, navigator.obstacles, simulator.get_people())
