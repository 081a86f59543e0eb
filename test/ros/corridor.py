"""Helpers for end-to-end tests on the corridor map of config/gazebo, in either simulator."""

import math

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from ros.harness import CONFIG

from irl_planner.ros.message_builders import make_header, make_pose

MAP_PATH = CONFIG / "gazebo" / "map.yaml"
PARAMS_FILE_ARGUMENTS = ("--params-file", CONFIG / "gazebo" / "params.yaml")
# The corridor's extent [m]. Its centre line is y = 0.
CORRIDOR_MIN_X = 2.0
CORRIDOR_MAX_X = 10.0


def make_pose_stamped(x, y, yaw=0.0, frame="map"):
    return PoseStamped(header=make_header(0, frame), pose=make_pose((x, y, yaw)))


def compute_right_side_fraction(track):
    """Return the fraction of the (N, 2) `track`'s distance in the corridor that keeps right."""
    track = np.asarray(track)
    dx = np.diff(track[:, 0])
    x, y = track[1:].T
    is_in_corridor = (x > CORRIDOR_MIN_X) & (x < CORRIDOR_MAX_X)
    is_on_right = dx * y < 0
    corridor_distance = np.abs(dx[is_in_corridor]).sum()
    assert corridor_distance > 7
    return np.abs(dx[is_in_corridor & is_on_right]).sum() / corridor_distance


class GoalSender:
    """Sends goals to the planner, and records the robot's track from odometry."""

    def __init__(self, probe):
        self._probe = probe
        self._goal_publisher = probe.create_publisher(PoseStamped, "goal_pose", 1)
        self._odometry = probe.collect_messages(Odometry, "odom", 100)

    @property
    def position(self):
        position = self._probe.wait_until(lambda: self._odometry)[-1].pose.pose.position
        return position.x, position.y

    def get_goal_in_other_room(self):
        """Return a goal left of the corridor's axis, so that the shortest path keeps left."""
        return (12.5, 0.9, 0.0) if self.position[0] < 6 else (-0.5, -0.9, math.pi)

    def send_goal(self, goal):
        """Publish `goal` (x, y, yaw), and wait until the planner is driving."""
        probe = self._probe
        probe.wait_until(lambda: probe.get_diagnostic_value("planner", "ready") == "True")
        probe.wait_until(self._goal_publisher.get_subscription_count)
        del self._odometry[:-1]
        self._goal_publisher.publish(make_pose_stamped(*goal))
        probe.wait_for_status("planner", "driving")

    def wait_for_arrival(self, goal):
        """Assert that the robot arrives at `goal`, and return its (N, 2) track."""
        probe = self._probe
        assert probe.wait_for_status("planner", "arrived", "stopped").startswith("arrived")
        probe.wait_until(lambda: math.dist(self.position, goal[:2]) < 0.3, timeout=30)
        positions = [message.pose.pose.position for message in self._odometry]
        return [(position.x, position.y) for position in positions]


def wait_for_training(probe, job_count):
    """Wait until the learner has finished `job_count` training jobs; return its status then."""
    probe.wait_until(
        lambda: int(probe.get_diagnostic_value("learner", "training_jobs") or 0) >= job_count
    )
    return next(
        status.message
        for status in probe.status_history["irl_learner"]
        if any(
            pair.key == "training_jobs" and int(pair.value) >= job_count for pair in status.values
        )
    )
