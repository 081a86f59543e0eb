"""Tests of motion detection and of the recorder's state, without ROS."""

import numpy as np
import pytest

from irl_planner.core.errors import InputError
from irl_planner.online.bag_recorder import BagRecorder, MotionMonitor
from irl_planner.online.workspace import Workspace
from irl_planner.training.takeovers import mark_takeover


def test_standstill_requires_stationary_poses_or_a_pose_timeout():
    monitor = MotionMonitor()
    monitor.update_position(0.0, "odom", (0, 0))
    monitor.update_position(1.0, "odom", (0.5, 0))
    assert monitor.get_standstill_time(5.0) == 0  # newer poses may still be queued
    assert monitor.get_standstill_time(60.0) > 10
    monitor.update_position(4.0, "odom", (0.51, 0))
    assert monitor.get_standstill_time(4.0) == 3

    monitor.update_position(4.1, "map", (30, 30))
    assert monitor.distance == 0.5 and monitor.get_standstill_time(4.1) == 3


def test_discarding_after_a_deleted_takeover_keeps_the_previous_recording(tmp_path):
    recorder = BagRecorder(Workspace(tmp_path))
    recorder.start_recording(0.0)
    saved_path = recorder.stop_recording()
    recorder.start_recording(10.0)
    recorder.delete_recording()
    assert recorder.last_path == saved_path  # a discard never refers to a short ordinary motion

    recorder.start_recording(20.0)
    mark_takeover(recorder.path, np.array([(0.0, 0), (5, 0)]))
    recorder.delete_recording()
    with pytest.raises(InputError, match="nothing to discard"):
        recorder.discard_recording()
    assert Workspace(tmp_path).list_finished_recordings() == [saved_path]
