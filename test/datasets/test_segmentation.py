"""Segmentation of tracks at stops, reversals and detours."""

import numpy as np
import pytest
from bag_fixtures import RATE, make_track
from hypothesis import given
from hypothesis import strategies as st

from irl_planner.config.sources import SourceSettings
from irl_planner.core.paths import compute_path_length
from irl_planner.datasets import segmentation

SETTINGS = SourceSettings()
SEEDS = st.integers(0, 2**32 - 1)


def concatenate_with_times(*pose_arrays):
    """Return the (N, 4) track of the consecutive (M, 3) `pose_arrays`, sampled at `RATE`."""
    poses = np.vstack(pose_arrays)
    return np.column_stack([poses[:, :2], np.unwrap(poses[:, 2]), np.arange(len(poses)) / RATE])


def split_track(track):
    return [
        segment
        for trip in segmentation.split_into_trips(segmentation.remove_jitter(track), SETTINGS)
        for segment in segmentation.split_into_goal_directed_segments(
            trip, max_length=50, max_detour=SETTINGS.max_detour, has_shortcut=None
        )
    ]


def get_endpoints(segments):
    """Return the (N, 4) start x, y and goal x, y of `segments`."""
    return np.array([segment[[0, -1], :2].ravel() for segment in segments])


@given(SEEDS)
def test_segments_cover_the_track_in_order_and_are_not_detours(seed):
    rng = np.random.default_rng(seed)
    waypoints = rng.uniform(0, 12, (rng.integers(2, 9), 2))
    track = concatenate_with_times(
        make_track([*waypoints, waypoints[0]], speed=rng.uniform(0.3, 2))
    )
    segments = split_track(track)
    assert sum(map(compute_path_length, segments)) == pytest.approx(
        compute_path_length(track), rel=0.02
    )
    assert get_endpoints(segments)[1:, :2] == pytest.approx(get_endpoints(segments)[:-1, 2:])
    for segment in segments:
        assert compute_path_length(segment) <= 1.5 * compute_path_length(segment[[0, -1]]) + 1e-9
        assert (np.diff(segment[:, segmentation.TIME]) >= 0).all()


@given(SEEDS)
def test_stops_are_detected_at_large_coordinates(seed):
    rng = np.random.default_rng(seed)
    goals = np.cumsum(rng.uniform(1.5, 5, (5, 2)), axis=0) * rng.choice([-1, 1], 2) + 5e6
    trips = [make_track(goals[index : index + 2], stop=rng.uniform(1.6, 9)) for index in range(4)]
    expected = np.hstack([goals[:-1], goals[1:]])
    assert get_endpoints(split_track(concatenate_with_times(*trips))) == pytest.approx(
        expected, abs=0.06, rel=0
    )


def test_rotation_in_place_and_short_pause_are_not_stops():
    rotation = np.column_stack([np.full(60, 4), np.zeros(60), np.linspace(0, np.pi / 2, 60)])
    track = concatenate_with_times(
        make_track([(0, 0), (2, 0)], stop=1),
        make_track([(2, 0), (4, 0)]),
        rotation,
        make_track([(4, 0), (4, 4)]),
    )
    assert len(split_track(track)) == 1


def test_short_moves_between_stops_form_one_trip():
    steps = [make_track([(x, 0), (x + 0.5, 0)], stop=3) for x in np.arange(8) / 2]
    assert get_endpoints(split_track(concatenate_with_times(*steps))) == pytest.approx(
        np.array([[0, 0, 4, 0]]), abs=0.06
    )


def test_short_reversal_becomes_a_separate_segment():
    segments = split_track(concatenate_with_times(make_track([(0, 0), (10, 0), (9.3, 0), (20, 0)])))
    assert get_endpoints(segments)[:, 2] == pytest.approx([10, 9.3, 20], abs=0.11)


def test_loop_within_a_trip_is_split_at_its_apex():
    angles = np.linspace(0, 2 * np.pi, 30)[1:]
    loop = np.column_stack([20 + np.sin(angles), 1 - np.cos(angles)])
    segments = split_track(concatenate_with_times(make_track([(0, 0), (20, 0), *loop, (40, 0)])))
    assert len(segments) == 2 and segments[0][-1, 1] > 1.5  # on the far side of the loop


def test_position_noise_adds_neither_length_nor_reversals():
    track = concatenate_with_times(make_track([(0, 0), (8, 0)], speed=0.3, stop=1))
    track[:, :2] += np.random.default_rng(0).normal(0, 0.03, (len(track), 2))
    (segment,) = split_track(track)
    assert compute_path_length(segment) < 8.6 < 12 < compute_path_length(track)


def test_jumps_and_gaps_are_distinguished_from_fast_or_sparse_poses():
    track = concatenate_with_times(make_track([(0, 0), (100, 0)], speed=10))
    track[:, segmentation.TIME] *= 30
    assert not np.any(segmentation.find_discontinuities(track, SETTINGS))
    track[50:, 1] += 8
    track[70:, segmentation.TIME] += 60
    is_jump, is_gap = segmentation.find_discontinuities(track, SETTINGS)
    assert (list(np.flatnonzero(is_jump)), list(np.flatnonzero(is_gap))) == ([49], [69])
