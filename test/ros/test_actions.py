"""The planner's Nav2 actions, called the way Nav2's behaviour trees call them."""

import math
from functools import partial

import numpy as np
import pytest
from action_msgs.msg import GoalStatus as ActionGoalStatus
from nav2_msgs.action import ComputePathToPose, FollowPath, NavigateToPose
from rclpy.action import ActionClient
from ros.corridor import make_pose_stamped
from ros.mock_robot import add_box, to_odom_frame

from irl_planner.ros.message_builders import make_header, make_path

ACTION_NAMES = {
    ComputePathToPose: "compute_path_to_pose",
    FollowPath: "follow_path",
    NavigateToPose: "navigate_to_pose",
}


class ActionCall:
    """Sends one goal, and collects its feedback and result."""

    def __init__(self, robot, action_clients, action_type, **goal_fields):
        self._robot = robot
        self.feedback = []
        client = action_clients[action_type]
        robot.wait_until(client.server_is_ready)
        goal_future = client.send_goal_async(
            action_type.Goal(**goal_fields), lambda message: self.feedback.append(message.feedback)
        )
        robot.run_until(goal_future.done)
        self.goal_handle = goal_future.result()
        self._result_future = self.goal_handle.get_result_async()

    def wait_for_response(self):
        """Run until the goal ends, and return the response, which has `status` and `result`."""
        self._robot.run_until(self._result_future.done)
        return self._result_future.result()

    def wait_for_error_code(self):
        return self.wait_for_response().result.error_code


@pytest.fixture(scope="module")
def action_clients(session_robot):
    clients = {
        action_type: ActionClient(session_robot, action_type, f"irl_planner/{name}")
        for action_type, name in ACTION_NAMES.items()
    }
    yield clients
    for client in clients.values():
        client.destroy()


@pytest.fixture
def send_goal(robot, action_clients):
    return partial(ActionCall, robot, action_clients)


def make_straight_path(start, end):
    return make_path(make_header(0, "map"), np.linspace(start, end, 40))


def test_compute_path_starts_at_the_robot_pose_or_the_requested_start(send_goal):
    goal = make_pose_stamped(*to_odom_frame((12, 2, 1.0)), frame="odom")
    for expected_start, fields in (
        ((0, 0), {}),
        ((0, -2), {"start": make_pose_stamped(0, -2), "use_start": True}),
    ):
        response = send_goal(ComputePathToPose, goal=goal, **fields).wait_for_response()
        assert response.status == ActionGoalStatus.STATUS_SUCCEEDED
        assert response.result.error_code == 0
        path = response.result.path
        first, last = path.poses[0].pose, path.poses[-1].pose
        assert path.header.frame_id == "map"
        assert math.dist((first.position.x, first.position.y), expected_start) < 0.01
        assert math.dist((last.position.x, last.position.y), (12, 2)) < 0.01
        assert last.orientation.z == pytest.approx(math.sin(0.5))


def test_compute_path_returns_nav2_error_codes(robot, send_goal):
    for start, goal, expected_code in (
        (make_pose_stamped(0, 0), make_pose_stamped(1, 1, frame="moon"), 202),  # TF_ERROR
        (make_pose_stamped(-9, 0), make_pose_stamped(1, 1), 203),  # START_OUTSIDE_MAP
        (make_pose_stamped(0, 0), make_pose_stamped(99, 1), 204),  # GOAL_OUTSIDE_MAP
        (make_pose_stamped(6, 2.2), make_pose_stamped(1, 1), 205),  # START_OCCUPIED
        (make_pose_stamped(0, 0), make_pose_stamped(6, 2.2), 206),  # GOAL_OCCUPIED
    ):
        call = send_goal(ComputePathToPose, start=start, goal=goal, use_start=True)
        response = call.wait_for_response()
        assert response.status == ActionGoalStatus.STATUS_ABORTED
        assert response.result.error_code == expected_code
        assert response.result.error_msg

    def plan_through_corridor():
        return send_goal(ComputePathToPose, goal=make_pose_stamped(12, 0)).wait_for_error_code()

    robot.publish_map(add_box(robot.map, (6, 0), (0.3, 3)))
    robot.wait_until(lambda: plan_through_corridor() == 208)  # NO_VALID_PATH
    robot.publish_map(robot.map)
    robot.wait_until(lambda: plan_through_corridor() == 0)


def test_follow_path_is_preempted_without_stopping(robot, send_goal):
    first = send_goal(FollowPath, path=make_straight_path((0, 0), (5, 0)))
    robot.run_until(lambda: robot.pose[0] > 0.5)
    robot.commands.clear()
    second = send_goal(FollowPath, path=make_straight_path(robot.pose[:2], (3, -0.6)))
    assert first.wait_for_response().status == ActionGoalStatus.STATUS_ABORTED
    robot.run_until(lambda: robot.pose[0] > 2)
    assert all(command.twist.linear.x > 0.1 for command in robot.commands)
    assert second.wait_for_response().status == ActionGoalStatus.STATUS_SUCCEEDED
    assert math.dist(robot.pose[:2], (3, -0.6)) < 0.3
    assert second.feedback[0].distance_to_goal > 2
    assert second.feedback[-1].distance_to_goal < 0.4
    assert max(feedback.speed for feedback in second.feedback) > 0.4


def test_follow_path_returns_nav2_error_codes(robot, send_goal):
    empty_path = make_straight_path((0, 0), (1, 0))
    empty_path.poses = []
    assert send_goal(FollowPath, path=empty_path).wait_for_error_code() == 103  # INVALID_PATH
    robot.muted_topics.add("tf")
    path = make_straight_path((0, 0), (3, 0))
    assert send_goal(FollowPath, path=path).wait_for_error_code() == 102  # TF_ERROR


def test_navigate_to_pose_publishes_feedback_and_arrives(robot, send_goal):
    call = send_goal(NavigateToPose, pose=make_pose_stamped(1, 1.5, 1.5))
    assert call.wait_for_response().status == ActionGoalStatus.STATUS_SUCCEEDED
    assert math.dist(robot.pose[:2], (1, 1.5)) < 0.3
    assert call.feedback[-1].current_pose.pose.position.y > 1.2
    assert call.feedback[-1].navigation_time.sec >= 3
    assert max(feedback.distance_remaining for feedback in call.feedback) > 1.5
    occupied_goal = make_pose_stamped(6, 2.2)
    assert send_goal(NavigateToPose, pose=occupied_goal).wait_for_error_code() == 206


def test_cancelling_a_goal_stops_the_robot(robot, send_goal):
    call = send_goal(NavigateToPose, pose=make_pose_stamped(10, 0))
    robot.run_until(lambda: any(robot.last_command))
    call.goal_handle.cancel_goal_async()
    assert call.wait_for_response().status == ActionGoalStatus.STATUS_CANCELED
    robot.assert_commands_end_with_zero()
