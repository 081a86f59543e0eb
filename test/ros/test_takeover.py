"""A joystick takeover corrects a route, and preserves the behaviour that was learned before."""

import numpy as np
from geometry_msgs.msg import Twist
from nav_msgs.msg import OccupancyGrid
from ros.corridor import compute_right_side_fraction, wait_for_training
from ros.harness import FAST_TRAINING_PARAMETERS
from ros.mock_robot import add_box

from irl_planner import load_model
from irl_planner.core.paths import resample_path
from irl_planner.datasets.scenes import save_scene
from irl_planner.perception.messages import to_grid_map
from irl_planner.ros.message_builders import make_twist
from irl_planner.sim.operator import Operator
from irl_planner.sim.steering import PurePursuit
from irl_planner.sim.worlds import Box, World

# An obstacle at the origin lies between these poses, and can be passed on either side.
START = 0.0, -2.4, np.pi / 2
GOAL = 0.0, 2.4, np.pi / 2


def has_obstacle_at_origin(cost_message):
    heat_map = to_grid_map(cost_message, "cost")
    return heat_map.occupancy[heat_map.grid.to_indices((0, 0))] == 0


def start_drive(robot, grid_map, start, goal):
    robot.lockstep_node = "planner"
    robot.reset_pose(start, grid_map)
    robot.run_for(1)
    robot.send_goal(*goal)


def measure_passing_side(robot, grid_map):
    """Drive from START to GOAL, and return the sign of x where the robot passes the obstacle."""
    start_drive(robot, grid_map, START, GOAL)
    robot.assert_arrives_at(*GOAL[:2])
    return np.sign(min(robot.track, key=lambda point: abs(point[1]))[0])


def perform_takeover(robot, joystick, side):
    """Steer past the obstacle on `side` (the sign of x), and stop before the goal."""
    robot.run_for(0.5)
    joystick.publish(Twist())
    robot.wait_for_status("recorder", "recording")
    robot.wait_until(lambda: not any(robot.last_command))
    robot.lockstep_node = "recorder"
    route = resample_path(np.array([robot.pose[:2], (1.2 * side, -1.5), (1.2 * side, 0.8)]), 0.05)
    steering = PurePursuit(np.column_stack([route, np.full(len(route), 0.4)]))
    while command := steering.compute_command(robot.pose):
        velocity = command[0], 0, command[1]
        joystick.publish(make_twist(velocity))
        robot.step_simulation(velocity)
    joystick.publish(Twist())
    robot.run_until_status("recorder", "saved")


def test_at_most_three_takeovers_change_a_route_and_preserve_keeping_right(robot):
    grid_map = add_box(robot.map, (0, 0), (0.9, 1.8))
    model_path = robot.directory / "models" / "current.model"
    costs = robot.collect_messages(OccupancyGrid, "irl_planner/cost")
    robot.publish_map(grid_map)
    robot.wait_until(lambda: costs and has_obstacle_at_origin(costs[-1]))
    operator = Operator(World(grid_map, (Box((6, 0), 8, 2.6),)))
    trips = [((1.4, 0.5), (13, 1)), ((13, -1), (1.4, -0.5))]
    demonstrations = [operator.demonstrate(start, goal) for start, goal in trips]
    save_scene(robot.directory / "recordings" / "0", grid_map, demonstrations)
    joystick = robot.create_publisher(Twist, "cmd_vel_teleop", 10)
    parameters = {"directory": str(robot.directory), **FAST_TRAINING_PARAMETERS}
    processes = [robot.start_node(name, parameters) for name in ("learner", "recorder")]
    assert wait_for_training(robot, 1).startswith("accepted")
    robot.wait_until(
        lambda: (
            robot.get_diagnostic_value("planner", "model")
            and joystick.get_subscription_count() == 2
        )
    )
    robot.run_until(lambda: robot.get_status("recorder") == "ready")
    initial_feature_cost = load_model(model_path).compute_cost_field(grid_map).values

    target_side = -measure_passing_side(robot, grid_map)
    for takeover_count in (1, 2, 3):
        load_count = robot.get_diagnostic_value("planner", "models_loaded")
        start_drive(robot, grid_map, START, GOAL)
        perform_takeover(robot, joystick, target_side)
        assert wait_for_training(robot, 1 + takeover_count).startswith("accepted")
        robot.wait_until(
            lambda previous=load_count: (
                robot.get_diagnostic_value("planner", "models_loaded") != previous
            )
        )
        side = measure_passing_side(robot, grid_map)
        if side == target_side:
            break
    print(f"{takeover_count} takeovers")
    assert side == target_side
    final_feature_cost = load_model(model_path).compute_cost_field(grid_map).values
    assert (final_feature_cost == initial_feature_cost).all()

    start_drive(robot, grid_map, (1.2, 0, 0), (11.5, 0.9))
    robot.assert_arrives_at(11.5, 0.9)
    assert compute_right_side_fraction(robot.track) >= 0.95

    # Restore the shared planner's map and model for later tests.
    assert [process.terminate_and_wait() for process in processes] == [0, 0]
    model_path.unlink()
    robot.publish_map(robot.map)
    robot.wait_until(lambda: not has_obstacle_at_origin(costs[-1]))
    robot.wait_until(lambda: not robot.get_diagnostic_value("planner", "model"))
