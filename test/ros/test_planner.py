"""The planner node on the mock robot, in a namespace."""

import math
import signal

import numpy as np
import pytest
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import OccupancyGrid
from ros.harness import LATCHED_QOS
from ros.mock_robot import add_box, to_odom_frame

from irl_planner import save_model
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.model.costs.linear import Linear
from irl_planner.model.default import make_default_model
from irl_planner.model.features.specification import FeatureSpec
from irl_planner.model.model import Model
from irl_planner.ros.message_builders import make_header, make_twist


def test_upside_down_laser_detects_an_unmapped_box(robot):
    # The box blocks the left of the corridor. In a mirrored scan it would block the right.
    robot.reset_pose((1, 0.6, 0), add_box(robot.map, (3.5, 0.55), (0.6, 1.5)))
    robot.send_goal(5.5, 0.6)
    robot.assert_arrives_at(5.5, 0.6)
    assert all(y < -0.35 for x, y in robot.track if abs(x - 3.5) < 0.3)
    assert robot.get_diagnostic_value("planner", "cmd_vel_type") == "stamped"


def test_goal_in_the_odom_frame_is_reached(robot):
    robot.send_goal(*to_odom_frame((1.0, -1.5, 2.0)), frame="odom")
    robot.assert_arrives_at(1.0, -1.5)
    assert abs(robot.pose[2] - 2.0) < 0.3
    robot.assert_commands_end_with_zero()


@pytest.mark.parametrize(
    ("goal", "frame", "expected_text"),
    [
        ((1, 1), "moon", "no transform joins 'moon'"),
        ((math.nan, 1), "map", "not finite"),
        ((50, 1), "map", "is outside /robot/map"),
    ],
)
def test_invalid_goal_is_reported_and_sends_no_command(robot, goal, frame, expected_text):
    robot.publish_goal(*goal, frame=frame)
    robot.run_until(lambda: expected_text in robot.get_status("planner"))
    assert not robot.commands


@pytest.mark.parametrize("topic", ["scan", "tf"])
def test_input_dropout_stops_the_robot_within_300_ms_and_the_goal_resumes(robot, topic):
    robot.send_goal(2.5, 0)
    robot.run_for(1.0)
    robot.muted_topics.add(topic)
    stop_time = robot.assert_commands_end_with_zero()
    assert stop_time - robot.last_publish_times[topic] <= 0.3 + 1e-6
    robot.run_until_status("planner", "waiting: stale")
    robot.muted_topics.clear()
    robot.assert_arrives_at(2.5, 0)


def test_goal_is_aborted_after_the_input_timeout(robot):
    robot.send_goal(5, 0)
    robot.muted_topics.add("scan")
    assert "scan" in robot.run_until_status("planner", "stopped")
    robot.muted_topics.clear()
    robot.assert_commands_end_with_zero()


@pytest.mark.parametrize("jump_steps", [-150, 2000])
def test_clock_jump_aborts_the_goal(robot, jump_steps):
    robot.send_goal(5, 0)
    robot.step_count += jump_steps
    robot.run_until_status("planner", "stopped: the clock")
    robot.assert_commands_end_with_zero()
    robot.send_goal(1, 0)
    robot.assert_arrives_at(1, 0)


def test_paused_clock_stops_the_robot(robot):
    robot.send_goal(5, 0)
    robot.wait_until(lambda: not any(robot.last_command))


@pytest.mark.parametrize(
    ("topic", "message_type"), [("cmd_vel", TwistStamped), ("cmd_vel_teleop", Twist)]
)
def test_operator_command_aborts_the_goal_and_blocks_new_goals(robot, topic, message_type):
    # The mock robot subscribes to cmd_vel, so there it is a second subscriber beside the planner,
    # and it receives the joystick's zero, possibly before the planner's.
    min_subscriber_count = 2 if topic == "cmd_vel" else 1
    expected_zero_count = 2 if topic == "cmd_vel" else 1
    joystick = robot.create_publisher(message_type, topic, 10)
    robot.wait_until(lambda: joystick.get_subscription_count() >= min_subscriber_count)
    robot.send_goal(5, 0)
    robot.run_for(0.5)
    first_index = len(robot.commands)

    def count_zero_commands():
        return sum(command.twist == Twist() for command in robot.commands[first_index:])

    joystick.publish(message_type())  # a zero command is a takeover too
    robot.run_until_status("planner", "stopped: the operator took over")
    robot.run_until(lambda: count_zero_commands() >= expected_zero_count)
    robot.assert_commands_end_with_zero()

    def publish_command_and_goal():
        header = make_header(robot.now, "base_link") if message_type is TwistStamped else None
        joystick.publish(make_twist((0, 0, 0.1), header))
        robot.publish_goal(5, 0)
        robot.ping_node("planner")

    robot.wait_until(
        lambda: "the operator is driving" in robot.get_status("planner"),
        on_poll=publish_command_and_goal,
    )
    joystick.publish(message_type())
    robot.run_for(0.2)
    robot.destroy_publisher(joystick)


def test_map_can_grow_while_the_robot_drives(robot):
    costs = robot.collect_messages(OccupancyGrid, "irl_planner/cost")

    def publish_cropped_map(*corners):
        cropped = robot.map.crop_window(robot.map.grid.find_window_around(corners, 0))
        robot.publish_map(cropped)
        width = cropped.grid.shape[1] * cropped.grid.resolution
        robot.run_until(lambda: costs and abs(costs[-1].info.width * 0.1 - width) < 0.11)

    publish_cropped_map((-1, -1), (3, 1))
    robot.send_goal(2.2, 0)
    publish_cropped_map((-3, -4), (15, 4))
    robot.assert_arrives_at(2.2, 0)
    robot.send_goal(4.5, 0)
    robot.assert_arrives_at(4.5, 0)


def test_model_is_reloaded_while_driving_unless_it_is_corrupt(robot):
    model_path = robot.directory / "models" / "current.model"
    load_count = int(robot.get_diagnostic_value("planner", "models_loaded"))
    robot.send_goal(12, 0)
    save_model(make_default_model(0.2), model_path)
    robot.wait_until(lambda: robot.get_diagnostic_value("planner", "model") == str(model_path))
    model_path.write_bytes(b"no model")
    robot.wait_until(lambda: "not activated" in robot.get_status("planner"))
    initial_x = robot.pose[0]
    robot.run_for(2.0)
    assert robot.pose[0] > initial_x + 0.5
    assert robot.get_diagnostic_value("planner", "models_loaded") == str(load_count + 1)
    model_path.unlink()
    robot.run_until(lambda: "no model yet" in robot.get_status("planner"))


def test_layer_with_a_different_size_and_frame_changes_the_path(robot):
    feature_spec = FeatureSpec.make_default(0.1, 0.2, ["grass"])
    model = Model(Linear(feature_spec))
    model.feature_cost.isotropic.data[feature_spec.names.index("grass")] = 20
    model_path = robot.directory / "models" / "current.model"
    save_model(model, model_path)
    robot.wait_until(lambda: "grass" in robot.get_status("planner"))

    # The grass covers the right of the corridor: x from 2.5 to 4, y from -1.3 to 0.3.
    grass = GridMap(Grid((8, 8), 0.2, to_odom_frame((2.5, -1.3, 0))), np.full((8, 8), 100, np.int8))
    layer_publisher = robot.create_publisher(OccupancyGrid, "layers/grass", LATCHED_QOS)
    robot.publish_map(grass, layer_publisher, "odom")
    robot.wait_until(lambda: robot.get_diagnostic_value("planner", "model") == str(model_path))
    robot.reset_pose((1, -0.6, 0))
    robot.run_for(0.5)
    robot.send_goal(5.5, -0.6)
    robot.assert_arrives_at(5.5, -0.6)
    assert all(y > 0.2 for x, y in robot.track if 3 < x < 3.5)
    model_path.unlink()
    robot.run_until(lambda: "no model yet" in robot.get_status("planner"))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_termination_signal_stops_the_robot(robot, signal_number):
    planner = robot.planner_process
    robot.send_goal(5, 0)
    planner.popen.send_signal(signal_number)
    robot.wait_until(lambda: planner.popen.poll() is not None)
    robot.wait_until(lambda: not any(robot.last_command), timeout=10)
    assert planner.popen.returncode == 0
    assert "the planner is shutting down" in planner.output
    assert "Traceback" not in planner.output
