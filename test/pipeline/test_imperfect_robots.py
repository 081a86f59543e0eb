"""Driving with localisation error, imperfect lidars and a sluggish base."""

import math
from dataclasses import dataclass, field

import numpy as np
import pytest
from room_fixtures import make_walled_map

from irl_planner import Navigator, Rays, RobotState, load_settings
from irl_planner.config.robot import RobotSettings
from irl_planner.core.tick import Status, StopReason
from irl_planner.model.default import make_default_model
from irl_planner.sim.simulator import Simulator

DOOR = (3.0, 0, 3.1, 1.65), (3.0, 2.35, 3.1, 4)  # 0.7 m wide


@dataclass
class Trip:
    """A closed loop whose scans pass through `distort`, and whose pose error jumps every second."""

    grid_map: object
    start: tuple
    world: object = None
    distort: object = lambda _angles, ranges, _random: ranges
    min_range: float = 0.0
    pose_error: tuple = (0.0, 0.0, 0.0)
    true_robot: RobotSettings = field(default_factory=RobotSettings)

    def __post_init__(self):
        settings = load_settings(overrides={"control.movement_time_allowance": 4})
        self.navigator = Navigator(make_default_model(0.2), self.grid_map, settings)
        self.simulator = Simulator(self.world or self.grid_map, self.start, self.true_robot)
        self.random = np.random.default_rng(0)
        self.ticks, self.dynamic_count = [], 0

    def drive_to(self, goal, duration=40.0):
        simulator, navigator = self.simulator, self.navigator
        navigator.set_goal(goal)
        for step in range(round(duration / 0.05)):
            if step % 20 == 0:
                error = self.random.choice([-1, 1], 3) * self.pose_error
            pose = tuple(error + simulator.pose)
            if step % 2 == 0:
                angles = (simulator.beam_angles + np.pi) % math.tau - np.pi
                ranges = self.distort(angles, simulator.measure_ranges(), self.random)
                navigator.observe(
                    Rays.from_ranges(
                        simulator.time, pose, angles, ranges, 8.0, min_range=self.min_range
                    )
                )
            state = RobotState(simulator.time, pose, simulator.velocity, simulator.pose)
            self.ticks.append(navigator.tick(simulator.time, state))
            self.dynamic_count += len(navigator.dynamic_obstacles)
            if self.ticks[-1].status in (Status.ARRIVED, Status.FAILED):
                break
            simulator.step(self.ticks[-1].command, 0.05)
        assert not simulator.collisions
        return self.ticks[-1]


def test_passes_a_door_with_a_pose_error_that_exceeds_its_clearance():
    trip = Trip(make_walled_map(*DOOR), (1, 1.5, 0), pose_error=(0.2, 0.2, 0.08))
    assert trip.drive_to((5, 2.5)).status is Status.ARRIVED
    assert math.dist(trip.simulator.pose[:2], (5, 2.5)) < 0.15
    assert trip.dynamic_count == 0


@pytest.mark.parametrize(
    "distort",
    [
        lambda _, ranges, random: np.where(random.random(360) < 0.3, np.inf, ranges),
        lambda _, ranges, random: (
            ranges * np.where(random.random(360) < 0.01, random.random(360), 1)
        ),
        lambda _, ranges, random: np.where(
            np.arange(360) % 90 < 5, random.normal(0.18, 0.01, 360), ranges
        ),
    ],
    ids=["dropouts as inf", "spurious returns", "own posts"],
)
def test_drives_round_an_unmapped_pillar_without_stopping(distort):
    world = make_walled_map((3, 1.95, 3.05, 2.0))
    trip = Trip(make_walled_map(), (1, 2, 0), world, distort)
    assert trip.drive_to((5, 2)).status is Status.ARRIVED
    assert all(tick.status is Status.DRIVING for tick in trip.ticks[1:-1])


@pytest.mark.parametrize("field_of_view", [180, 270])
def test_turns_to_look_and_does_not_reverse_into_the_blind_sector(field_of_view):
    def hide_rear(angles, ranges, _):
        return np.where(np.abs(angles) <= math.radians(field_of_view / 2), ranges, np.nan)

    world = make_walled_map((3.5, 1.9, 3.7, 2.1))
    trip = Trip(make_walled_map(), (4, 2, 0), world, hide_rear)
    assert trip.drive_to((3, 2, 0)).status is Status.ARRIVED


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_does_not_start_into_a_box_below_the_minimum_range(value):
    def hide_near(_angles, ranges, _):
        return np.where(ranges < 0.45, value, ranges)

    world = make_walled_map((1.25, 1.8, 1.5, 2.2))
    trip = Trip(make_walled_map(), (1, 2, 0), world, hide_near, min_range=0.45)
    assert trip.drive_to((5, 2)).reason is StopReason.BLIND_REGION
    assert trip.simulator.pose[0] < 1.04


def test_the_operator_can_confirm_that_a_blind_region_is_clear():
    def hide_front(angles, ranges, _):
        return np.where(np.abs(angles) < 1.0, np.nan, ranges)

    trip = Trip(make_walled_map(), (1, 2, 0), distort=hide_front)
    tick = trip.drive_to((2, 2), duration=0.5)
    assert tick.reason is StopReason.BLIND_REGION and "ahead of the robot" in tick.message
    trip.navigator.confirm_clear()
    assert trip.drive_to((2, 2), duration=5).status is Status.ARRIVED


def test_an_occupied_goal_has_its_own_reason():
    trip = Trip(make_walled_map(), (1, 2, 0), make_walled_map((3.75, 1.75, 4.25, 2.25)))
    assert trip.drive_to((4, 2)).reason is StopReason.GOAL_OCCUPIED


def test_a_sluggish_base_is_identified_and_driven_more_slowly():
    sluggish = RobotSettings(ax_max=0.5, ax_min=-0.5, az_max=1.5, model_delay=0.3)
    trip = Trip(make_walled_map(*DOOR), (1, 1, 0), true_robot=sluggish)
    tick = trip.drive_to((5, 1))
    assert tick.status is Status.ARRIVED
    assert "model_delay 0.3" in tick.message and "ax_max 0.53" in tick.message
    assert max(tick.command[0] for tick in trip.ticks[60:]) < 0.4


def test_a_base_that_responds_as_configured_gets_no_note():
    trip = Trip(make_walled_map(*DOOR), (1, 1, 0))
    assert trip.drive_to((5, 1)).status is Status.ARRIVED
    assert not any(tick.message for tick in trip.ticks[1:])
