"""Tests of the deviation from a straight reference path."""

import numpy as np
import pytest

from irl_planner.core.paths import resample_path
from irl_planner.training.path_deviation import PATH_SPACING, IndexedPath

REFERENCE = IndexedPath.from_polyline(np.array([(0.0, 0.0), (10.0, 0.0)]))


def make_detour(offset):
    vertices = np.array([(0, 0), (3, 0), (3, offset), (7, offset), (7, 0), (10, 0)], float)
    return resample_path(vertices, PATH_SPACING)


def test_deviation_is_the_distance_to_the_nearest_reference_point():
    points = np.array([(2.0, 1.5), (13.0, -4.0)])
    distances, nearest_indices = REFERENCE.measure_deviation(points)
    assert distances == pytest.approx([1.5, 5.0], abs=0.01)
    assert REFERENCE.points[nearest_indices, 0] == pytest.approx([2.0, 10.0], abs=0.06)
    assert REFERENCE.is_within_distance(points, 5.1)
    assert not REFERENCE.is_within_distance(points, 4.9)


def test_a_detour_has_the_points_of_both_paths_between_separating_and_rejoining():
    (detour,) = REFERENCE.find_detours(make_detour(2.0), threshold=1.0)
    assert detour.points[:, 1].max() == pytest.approx(2.0)
    assert detour.bypassed_points[[0, -1], 0] == pytest.approx([3.0, 7.0], abs=0.15)


def test_a_detour_in_the_opposite_direction_bypasses_nothing():
    (detour,) = REFERENCE.find_detours(make_detour(2.0)[::-1], threshold=1.0)
    assert len(detour.bypassed_points) == 0


def test_a_small_deviation_or_one_that_never_rejoins_is_no_detour():
    branch = resample_path(np.array([(0.0, 0.0), (3.0, 0.0), (3.0, 5.0)]), PATH_SPACING)
    assert not list(REFERENCE.find_detours(make_detour(0.9), threshold=1.0))
    assert not list(REFERENCE.find_detours(branch, threshold=1.0))
