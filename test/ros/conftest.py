"""Fixtures that run real nodes as subprocesses, on a network that is isolated from any robot."""

import os
from importlib.util import find_spec

import pytest

REQUIRED_MODULES = ("rclpy", "tf2_msgs", "nav2_msgs")
MISSING_MODULES = [name for name in REQUIRED_MODULES if find_spec(name) is None]


def pytest_ignore_collect(collection_path):
    """Ignore the test modules if ROS is missing, except in CI, where that must be an error."""
    if MISSING_MODULES and not os.environ.get("CI") and collection_path.is_file():
        return True
    return None


def pytest_terminal_summary(terminalreporter):
    if MISSING_MODULES:
        terminalreporter.write_line(
            f"test/ros requires {', '.join(MISSING_MODULES)}; run make test-ros"
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Report a skipped test as failed in CI."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def ros_context(tmp_path_factory):
    import rclpy
    from ros.harness import keep_on_loopback

    keep_on_loopback(tmp_path_factory.mktemp("ros_home"))
    rclpy.init()
    yield
    rclpy.shutdown()


@pytest.fixture(scope="session")
def session_robot(ros_context, tmp_path_factory):
    """A mock robot whose planner is shared by many tests, because it takes seconds to start.

    The map is published before the planner starts.
    """
    from ros.mock_robot import MockRobot

    with MockRobot("/robot") as robot:
        robot.directory = tmp_path_factory.mktemp("robot")
        robot.planner_process = None
        robot.publish_map(robot.map)
        yield robot


@pytest.fixture
def robot(session_robot):
    """The mock robot at the origin of the map frame, with a planner that is ready and idle."""
    robot = session_robot
    robot.muted_topics.clear()
    if robot.planner_process is None or robot.planner_process.popen.poll() is not None:
        robot.planner_process = robot.start_node("planner", {"directory": str(robot.directory)})
    assert robot.call_service("irl_planner/stop").success
    robot.run_for(0.2)
    robot.reset_pose((0, 0, 0))
    robot.wait_for_planner()
    return robot
