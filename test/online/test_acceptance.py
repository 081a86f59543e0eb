"""Tests of demonstration selection and of the acceptance check."""

from dataclasses import replace

import numpy as np
import pytest

from irl_planner.core.demonstration import Demonstration
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import resample_path
from irl_planner.online import acceptance

HALL = GridMap(Grid((100, 200), 0.1, (-5, -5, 0)), np.zeros((100, 200), np.int8))
OTHER_SITE = replace(HALL, grid=Grid((100, 200), 0.1, (50, 0, 0)))


def make_path(offset):
    """Return a path from (0, 0) to (10, 0) whose middle section is at y = `offset` [m]."""
    return resample_path(np.array([(0, 0), (3, offset), (7, offset), (10, 0)]), 0.05)


def make_demo(name, points, grid_map=HALL, site=HALL):
    return Demonstration(name, name, points, grid_map, site)


def test_a_later_demonstration_on_another_route_supersedes_earlier_ones():
    longer_path = np.vstack([(-3, 2), make_path(-2), (12, 0)])
    demos = [
        make_demo("a", make_path(2)),
        make_demo("b", make_path(2.2)),
        make_demo("correction", longer_path),
    ]
    assert acceptance.find_superseded(demos, 1.0) == {"a": "correction", "b": "correction"}


def test_a_superseded_demonstration_supersedes_nothing():
    demos = [
        make_demo("a", make_path(2)),
        make_demo("mistake", make_path(-2)),
        make_demo("revert", make_path(2)),
    ]
    assert acceptance.find_superseded(demos, 1.0) == {"mistake": "revert"}


@pytest.mark.parametrize(
    "later",
    [
        make_demo("small deviation", make_path(1.4)),
        make_demo("opposite direction", make_path(-2)[::-1]),
        make_demo("other goal", resample_path(np.array([(0, 0), (3, 2), (5, -4)]), 0.05)),
        make_demo("no site", make_path(-2), site=None),
        make_demo("other site", make_path(-2), site=OTHER_SITE),
    ],
    ids=lambda later: later.name,
)
def test_a_demonstration_without_a_detour_on_the_same_site_supersedes_nothing(later):
    assert not acceptance.find_superseded([make_demo("a", make_path(2)), later], 1.0)


def test_a_detour_around_a_temporary_obstacle_and_the_straight_drive_both_stay():
    occupancy = HALL.occupancy.copy()
    occupancy[HALL.grid.find_window_around([(5, 0)], 0.5)] = 100
    detour = make_demo("detour", make_path(2), replace(HALL, occupancy=occupancy))
    straight = make_demo("straight", make_path(0))
    assert not acceptance.find_superseded([straight, detour], 1.0)
    assert not acceptance.find_superseded([detour, straight], 1.0)


def test_an_extended_map_is_the_same_site():
    cropped = HALL.crop_window(HALL.grid.find_window_around([(0, 0), (10, 0)], 3))
    demos = [make_demo("a", make_path(2), cropped, cropped), make_demo("b", make_path(-2))]
    assert acceptance.find_superseded(demos, 1.0)


def test_every_fifth_demonstration_is_held_out_unless_it_is_excluded():
    demos = [make_demo(str(index), make_path(0)) for index in range(11)]
    assert acceptance.select_holdout_indices(demos[:4], ()) == []
    assert acceptance.select_holdout_indices(demos, ()) == [4, 9]
    assert acceptance.select_holdout_indices(demos, {"4"}) == [9]
    assert acceptance.select_holdout_indices(demos, {"0"}) == [4, 9]


def test_a_route_is_new_if_it_deviates_from_the_plan():
    demo = make_demo("a", make_path(0))
    assert acceptance.is_new_route(demo, make_path(1.5), 1.0)
    assert not acceptance.is_new_route(demo, make_path(0.5), 1.0)


@pytest.mark.parametrize(("offset", "accepted"), [(0.5, True), (1.09, True), (1.11, False)])
def test_a_candidate_is_accepted_within_the_tolerance(offset, accepted):
    path = make_path(0)
    candidate_plans = [path + np.array([0, offset])]
    current_plans = [path + np.array([0, 1])]
    result = acceptance.compare_models([make_demo("a", path)], candidate_plans, current_plans, 0.1)
    assert result.accepted == accepted
    assert f"{offset:.3f} m against 1.000 m" in result.reason


def test_a_failed_plan_rejects_the_candidate_unless_both_models_fail():
    demos = [make_demo("a", make_path(0)), make_demo("b", make_path(0))]
    plan = make_path(0.2)
    result = acceptance.compare_models(demos, [plan, None], [plan, plan], 0.1)
    assert not result.accepted and "endpoints of b" in result.reason
    assert acceptance.compare_models(demos, [plan, None], [plan, None], 0.1).accepted
    assert not acceptance.compare_models(demos, [None, None], [None, None], 0.1).accepted
