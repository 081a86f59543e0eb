"""The navigator's interface: updates while driving, and the stop reason for each invalid input."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numba.core import event
from room_fixtures import assert_arrived, make_settings, make_walled_map

from irl_planner.control.noise_bank import CpuSampler
from irl_planner.core.errors import DeviceError, InputError, PlanFailure
from irl_planner.core.motion import ZERO_VELOCITY, Rays, RobotState
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.core.tick import Status, StopReason
from irl_planner.model.costs.linear import Linear
from irl_planner.model.default import make_default_model
from irl_planner.model.features.direction import HARMONIC_COUNT
from irl_planner.model.features.specification import FeatureSpec
from irl_planner.model.fingerprint import Fingerprint
from irl_planner.model.model import Model
from irl_planner.model.policy import Policy
from irl_planner.model.site import Site, make_table_grid
from irl_planner.pipeline.driving import record_trip, run_closed_loop
from irl_planner.pipeline.navigator import Navigator
from irl_planner.sim.simulator import Pedestrian, Simulator

GOAL = (6.0, 2.0, 0.0)
SETTINGS = make_settings()
SETTINGS_WITHOUT_SCAN = SETTINGS.with_overrides({"control.require_scan": False})
COORDINATES = st.floats(-3, 10)


def run_ticks(navigator, simulator, tick_count):
    return list(islice(run_closed_loop(navigator, simulator, SETTINGS), tick_count))


def wait_until_idle(executor):
    executor.submit(lambda: None).result()


def start_driving(grid_map=None, executor=None):
    """Return a navigator and a simulator whose robot is driving to `GOAL` at speed."""
    grid_map = grid_map or make_walled_map()
    navigator = Navigator(make_default_model(0.2), grid_map, SETTINGS, executor)
    simulator = Simulator(grid_map, (1, 2, 0))
    navigator.set_goal(GOAL)
    navigator.observe(simulator.measure_rays())
    navigator.tick(0.0, simulator.measure_state())
    if executor:
        wait_until_idle(executor)
    assert run_ticks(navigator, simulator, 41)[-1].command[0] > 0.4
    return navigator, simulator


def assert_stopped(tick, status, reason):
    assert (tick.status, tick.reason, tick.command) == (status, reason, ZERO_VELOCITY)
    assert tick.message


@pytest.mark.parametrize("failed_input", ["pose", "scan", "scan of NaN"])
def test_stops_within_300_ms_of_an_input_failure_and_resumes(failed_input):
    navigator, simulator = start_driving()
    stale_state = simulator.measure_state()
    for _ in range(6):
        simulator.step((0.5, 0, 0), 0.05)
        rays = simulator.measure_rays()
        if failed_input == "pose":
            navigator.observe(rays)
        elif failed_input == "scan of NaN":
            navigator.observe(replace(rays, ends=rays.ends * np.nan))
        state = stale_state if failed_input == "pose" else simulator.measure_state()
        tick = navigator.tick(simulator.time, state)
    reason = StopReason.STALE_POSE if failed_input == "pose" else StopReason.STALE_SCAN
    assert_stopped(tick, Status.WAITING, reason)
    assert_arrived(record_trip(navigator, simulator, SETTINGS), GOAL)


def test_keeps_driving_with_a_low_rate_high_latency_lidar():
    navigator, simulator = start_driving()
    delayed_rays = simulator.measure_rays()
    for index in range(1, 60):
        if index % 4 == 0:
            navigator.observe(delayed_rays)
            delayed_rays = simulator.measure_rays()
        tick = navigator.tick(simulator.time, simulator.measure_state())
        assert tick.status is Status.DRIVING
        simulator.step(tick.command, 0.05)


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("index", range(7))
def test_stops_on_a_non_finite_state(value, index):
    navigator, simulator = start_driving()
    values = [simulator.time, *simulator.pose, *simulator.velocity]
    values[index] = value
    state = RobotState(values[0], tuple(values[1:4]), tuple(values[4:]))
    assert_stopped(navigator.tick(simulator.time, state), Status.WAITING, StopReason.NOT_FINITE)
    assert run_ticks(navigator, simulator, 2)[-1].status is Status.DRIVING


def test_a_backward_clock_jump_fails_only_the_current_goal():
    navigator, simulator = start_driving()
    assert_stopped(
        navigator.tick(0.0, simulator.measure_state()), Status.FAILED, StopReason.CLOCK_JUMP
    )
    navigator.set_goal(GOAL)
    assert_arrived(record_trip(navigator, Simulator(make_walled_map(), (4, 1, 0)), SETTINGS), GOAL)


def test_a_device_error_fails_the_goal_permanently(monkeypatch):
    navigator, simulator = start_driving()

    def raise_device_error(*_):
        raise DeviceError("simulated GPU failure")

    with monkeypatch.context() as patch:
        patch.setattr(CpuSampler, "sample_proposals", raise_device_error)
        run_ticks(navigator, simulator, 1)
    assert_stopped(run_ticks(navigator, simulator, 2)[-1], Status.FAILED, StopReason.DEVICE_ERROR)


def test_a_stalled_robot_fails_with_no_progress():
    navigator, simulator = start_driving()
    for index in range(320):
        navigator.observe(replace(simulator.measure_rays(), stamp=2 + index / 20))
        tick = navigator.tick(
            2.01 + index / 20, RobotState(2 + index / 20, simulator.pose, ZERO_VELOCITY)
        )
    assert_stopped(tick, Status.FAILED, StopReason.NO_PROGRESS)


def test_an_occupied_start_fails_with_the_planning_error():
    grid_map = make_walled_map((0, 0, 2, 4))
    navigator = Navigator(make_default_model(0.2), grid_map, SETTINGS)
    navigator.set_goal(GOAL)
    tick = navigator.tick(0.0, None)
    assert_stopped(tick, Status.WAITING, StopReason.STALE_POSE)
    (tick,) = run_ticks(navigator, Simulator(make_walled_map(), (1, 2, 0)), 1)
    assert_stopped(tick, Status.FAILED, StopReason.NO_PATH)
    assert tick.error.reason is PlanFailure.START_OCCUPIED and "(1, 2)" in tick.message


def test_avoids_a_wall_that_appears_directly_ahead():
    navigator, simulator = start_driving()
    front_x = simulator.pose[0] + 0.2
    simulator_with_wall = Simulator(
        make_walled_map((front_x + 0.2, 1, front_x + 0.3, 3)), simulator.pose
    )
    simulator_with_wall.time, simulator_with_wall.velocity = simulator.time, simulator.velocity
    assert_arrived(record_trip(navigator, simulator_with_wall, SETTINGS), GOAL)


def test_scans_add_and_clear_obstacles():
    navigator = Navigator(make_default_model(0.2), make_walled_map((6, 0, 7, 4)), SETTINGS)
    run_ticks(navigator, Simulator(make_walled_map((6, 0, 7, 4), (3, 1.8, 3.4, 2.2)), (1, 2, 0)), 1)
    assert len(navigator.obstacles) > 5
    assert np.abs(navigator.obstacles - (3, 2)).max() < 0.25
    run_ticks(navigator, Simulator(make_walled_map((6, 0, 7, 4)), (1, 2, 0)), 1)
    assert not len(navigator.obstacles)


def test_ignores_lidar_hits_on_the_robot():
    navigator = Navigator(make_default_model(0.2), make_walled_map(), SETTINGS)
    simulator = Simulator(make_walled_map(), (4, 2, 0))
    navigator.set_goal(GOAL)
    for _ in range(200):
        ranges, state = simulator.measure_ranges(), simulator.measure_state()
        ranges[170:175] = ranges[40:45] = 0.12
        navigator.observe(
            Rays.from_ranges(state.stamp, state.pose, simulator.beam_angles, ranges, 8)
        )
        tick = navigator.tick(simulator.time, state)
        simulator.step(tick.command, 0.05)
    assert tick.status is Status.ARRIVED


def test_stops_for_a_newly_mapped_wall_before_replanning():
    with ThreadPoolExecutor(1) as executor:
        navigator, simulator = start_driving(executor=executor)
        wall_x = simulator.pose[0] + 0.55
        release_planner = threading.Event()
        executor.submit(release_planner.wait, 60)
        # The wall is not in the simulator, so the lidar does not detect it.
        navigator.set_map(make_walled_map((wall_x, 0, wall_x + 0.2, 4)))
        run_ticks(navigator, simulator, 40)
        release_planner.set()
    assert simulator.pose[0] + 0.2 < wall_x


def test_default_settings_use_the_robot_radius_of_the_model():
    assert Navigator(make_default_model(0.45), make_walled_map()).planner.robot_radius >= 0.45


def test_keeps_driving_while_a_new_goal_model_and_map_are_pending():
    with ThreadPoolExecutor(1) as executor:
        navigator, simulator = start_driving(executor=executor)
        release_planner = threading.Event()
        executor.submit(release_planner.wait, 60)
        larger_map = make_walled_map(size=(10.0, 6.0), resolution=0.1, origin=(-1.0, -1.0, 0.0))
        futures = navigator.set_model(make_default_model(0.2)), navigator.set_map(larger_map)
        navigator.set_goal((6.5, 3.0))
        ticks = run_ticks(navigator, simulator, 20)
        release_planner.set()
        wait_until_idle(executor)
        ticks += run_ticks(navigator, simulator, 20)
        assert min(tick.command[0] for tick in ticks) > 0.3
        assert [future.result() for future in futures] == [None, None]
        assert navigator.planner.map is larger_map
        assert_arrived(record_trip(navigator, simulator, SETTINGS), (6.5, 3.0))


def test_a_site_is_recognised_when_its_layer_arrives_and_stays_selected():
    base_map = make_walled_map((3, 0, 4, 2))
    grass_layer = make_walled_map((1, 1, 2, 3)).blocked.astype(np.float32)
    map_without_grass = replace(base_map, layers={"grass": np.zeros_like(grass_layer)})
    map_with_grass = replace(base_map, layers={"grass": grass_layer})
    feature_spec = FeatureSpec.make_default(0.1, 0.2, ["grass"])
    fingerprint = Fingerprint.from_map(map_with_grass, feature_spec.layers, feature_spec.resolution)
    site = Site(
        "yard", fingerprint, torch.zeros(HARMONIC_COUNT, *make_table_grid(fingerprint).shape)
    )
    navigator = Navigator(Model(Linear(feature_spec), (site,)), map_without_grass, SETTINGS)
    assert navigator.planner.site is None
    for grid_map in (map_with_grass, map_without_grass):
        navigator.set_map(grid_map).result()
        assert navigator.planner.site is site


def test_follows_a_closed_fixed_path_in_order():
    angles = np.linspace(0, 2 * np.pi, 200)
    loop = np.column_stack([3.5 + 1.3 * np.sin(angles), 2 - 1.3 * np.cos(angles)])
    navigator = Navigator(make_default_model(0.2), make_walled_map(), SETTINGS)
    navigator.follow(loop, 0.0)
    result = record_trip(navigator, Simulator(make_walled_map(), (*loop[0], 0)), SETTINGS)
    assert_arrived(result, (*loop[-1], 0.0))
    assert compute_modified_hausdorff(result.track[:, 1:3], loop) < 0.08


def test_avoids_an_unmapped_box_on_a_fixed_path():
    navigator = Navigator(make_default_model(0.2), make_walled_map(), SETTINGS)
    navigator.follow([(1, 2), (6, 2)])
    simulator = Simulator(make_walled_map((3.5, 1.8, 4.1, 2.2)), (1, 2, 0))
    assert_arrived(record_trip(navigator, simulator, SETTINGS), (6, 2))


def test_an_invalid_goal_has_no_effect_and_cancel_stops_the_robot():
    navigator, simulator = start_driving()
    with pytest.raises(InputError, match="nan"):
        navigator.set_goal((1.0, math.nan))
    with pytest.raises(InputError, match="finite"):
        navigator.follow([(1.0, math.inf)])
    assert run_ticks(navigator, simulator, 1)[0].status is Status.DRIVING
    assert math.dist(navigator.get_trajectories(5)[0, 0], simulator.pose[:2]) < 0.1
    navigator.cancel()
    (tick,) = run_ticks(navigator, simulator, 1)
    assert (tick.status, tick.command) == (Status.IDLE, ZERO_VELOCITY)
    assert len(navigator.get_trajectories(5)) == 0


@pytest.mark.parametrize("has_policy", [False, True])
def test_no_kernel_is_compiled_after_construction(has_policy):
    model = make_default_model(0.2)
    navigator = Navigator(model, make_walled_map(), SETTINGS)
    if has_policy:
        navigator.set_model(replace(model, policy=Policy(len(model.feature_spec.names)))).result()
    pedestrians = [Pedestrian((4, 0.3), (4, 3.7))]
    simulator = Simulator(make_walled_map((2.5, 1.8, 2.9, 2.2)), (1, 2, 0), pedestrians=pedestrians)
    simulator.measure_ranges()
    navigator.set_goal(GOAL)
    # Loading a kernel from the disk cache also acquires the compiler lock.
    with event.install_recorder("numba:compiler_lock") as recorder:
        record_trip(navigator, simulator, SETTINGS)
    assert not recorder.buffer


def test_resending_a_path_does_not_reset_the_progress_timer():
    navigator = Navigator(make_default_model(0.2), make_walled_map(), SETTINGS)
    simulator = Simulator(make_walled_map((3.4, 0, 3.6, 4)), (2, 2, 0))
    for _ in range(25):
        navigator.follow([simulator.pose[:2], (6, 2)])
        tick = run_ticks(navigator, simulator, 21)[-1]
        if tick.status is Status.FAILED:
            break
    assert tick.status is Status.FAILED and not simulator.collisions


@given(
    st.lists(
        st.tuples(COORDINATES, COORDINATES, COORDINATES, st.floats(-5, 5)), min_size=1, max_size=3
    )
)
def test_commands_stay_within_limits_after_any_pose_or_velocity_jump(jumps):
    navigator = Navigator(
        make_default_model(0.2), make_walled_map((3, 0, 4, 2.5)), SETTINGS_WITHOUT_SCAN
    )
    navigator.set_goal(GOAL)
    for index, (x, y, yaw, speed) in enumerate([(1.0, 2.0, 0.0, 0.0), *jumps]):
        tick = navigator.tick(
            0.6 * index, RobotState(0.6 * index, (x, y, yaw), (speed, 0.0, speed))
        )
        assert tick.reason is not StopReason.INTERNAL_ERROR
        assert -0.35 <= tick.command[0] <= 0.5 and abs(tick.command[2]) <= 1.9
