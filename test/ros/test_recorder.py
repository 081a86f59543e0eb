"""The recorder node, including its behaviour on missing input, SIGKILL and a full disk."""

import itertools
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from nav_msgs.msg import OccupancyGrid
from ros.harness import LATCHED_QOS
from ros.mock_robot import MockRobot, add_box
from sensor_msgs.msg import Joy
from std_msgs.msg import Bool

from irl_planner import load_demos, train
from irl_planner.online.workspace import Workspace

FORWARD = 0.5, 0.0, 0.0  # vx, vy [m/s] and wz [rad/s]
_NAMESPACE_INDICES = itertools.count()


@pytest.fixture
def robot():
    """A mock robot in a new namespace. Unlike the fixture in conftest.py, it has no planner."""
    with MockRobot(f"/recorder{next(_NAMESPACE_INDICES)}") as robot:
        yield robot


def start_recorder(robot, directory, parameters=None, **options):
    robot.publish_map(robot.map)
    recorder = robot.start_node(
        "recorder", {"directory": str(directory), **(parameters or {})}, **options
    )
    robot.run_until(lambda: robot.get_status("recorder") == "ready")
    return recorder


def record_forward_drive(robot, seconds):
    """Record `seconds` of driving, and return the response of ~/stop."""
    assert robot.call_service("irl_recorder/start").success
    robot.run_for(seconds, FORWARD)
    return robot.call_service("irl_recorder/stop")


def test_missing_inputs_are_listed_and_volatile_map_and_layers_are_recorded(robot, tmp_path):
    robot.muted_topics = {"tf", "odom", "scan"}
    topics = {"topics.map": "slam/map", "topics.layers": ["people=crowd"]}
    robot.start_node("recorder", {"directory": str(tmp_path), **topics})
    robot.run_for(0.5)
    response = robot.call_service("irl_recorder/start")
    assert not response.success
    assert all(name in response.message for name in ("slam/map", "/scan", "/odom", "crowd", "/tf"))
    assert not robot.call_service("irl_recorder/stop").success

    robot.muted_topics.clear()
    map_publisher = robot.create_publisher(OccupancyGrid, "slam/map", 1)
    layer_publisher = robot.create_publisher(OccupancyGrid, "crowd", 1)
    robot.wait_until(
        lambda: map_publisher.get_subscription_count() and layer_publisher.get_subscription_count()
    )
    empty_layer = add_box(robot.map, (0, 0), (99, 99), value=0)
    people_layer = add_box(empty_layer, (1, 1), (0.5, 0.5))

    def publish_grids_and_step():
        robot.publish_map(robot.map, map_publisher)
        robot.publish_map(people_layer, layer_publisher)
        robot.step_simulation()

    robot.wait_until(
        lambda: robot.get_status("recorder") == "ready", on_poll=publish_grids_and_step
    )
    assert record_forward_drive(robot, 5).success

    (demonstration,) = load_demos(tmp_path / "recordings")
    assert np.abs(demonstration.points[[0, -1]] - [(0, 0), (2.4, 0)]).max() < 0.25
    recorded_map = demonstration.map
    indices = recorded_map.grid.to_indices([(1, 1), (1, -1)])
    assert recorded_map.layers["people"][indices].tolist() == [1, 0]
    expected_map = robot.map.crop_window(robot.map.grid.find_subgrid_window(recorded_map.grid))
    assert recorded_map.blocked.sum() == expected_map.blocked.sum()


def test_buttons_start_stop_and_discard_a_recording(robot, tmp_path):
    joystick = robot.create_publisher(Joy, "joy", 10)
    start_recorder(robot, tmp_path)
    robot.wait_until(joystick.get_subscription_count)
    for button_index, expected_status in ((0, "recording"), (0, "saved"), (1, "discarded")):
        for button_state in (0, 1, 1, 1, 0):
            buttons = [0, 0, 0, 0]
            buttons[button_index] = button_state
            joystick.publish(Joy(buttons=buttons))
            robot.step_simulation()
        robot.run_until_status("recorder", expected_status)
    assert not any((tmp_path / "recordings").iterdir())
    assert len(list(tmp_path.glob("discarded/*/metadata.yaml"))) == 1
    assert not robot.call_service("irl_recorder/discard").success


def test_automatic_recording_saves_long_drives_and_drops_short_ones(robot, tmp_path):
    recorder = start_recorder(robot, tmp_path, {"recorder.automatic": True})
    robot.run_for(0.8, FORWARD)
    robot.run_until_status("recorder", "dropped")
    robot.run_for(0.5)
    robot.run_for(4, FORWARD)
    robot.step_count = 0  # a clock reset closes the bag
    robot.run_until_status("recorder", "saved")
    robot.run_for(0.5)
    robot.run_for(4, FORWARD)
    assert recorder.terminate_and_wait() == 0
    assert len(list(tmp_path.glob("recordings/*/metadata.yaml"))) == 2
    first, second = load_demos(tmp_path / "recordings")
    assert first.points[0, 0] < 0.55
    assert second.points[-1, 0] > 4


def test_autonomous_driving_is_excluded_from_an_open_bag(robot, tmp_path):
    driving_publisher = robot.create_publisher(Bool, "irl_planner/driving", LATCHED_QOS)
    driving_publisher.publish(Bool(data=True))
    start_recorder(robot, tmp_path)
    robot.wait_until(driving_publisher.get_subscription_count)
    robot.run_for(1)
    assert robot.call_service("irl_recorder/start").success
    robot.run_for(4, FORWARD)
    driving_publisher.publish(Bool(data=False))
    robot.run_for(4, FORWARD)
    assert robot.call_service("irl_recorder/stop").success
    (demonstration,) = load_demos(tmp_path / "recordings")
    assert 1.8 < demonstration.points[0, 0] < 2.5


def test_sigkill_loses_at_most_one_second_and_the_bag_is_usable(robot, tmp_path):
    recorder = start_recorder(robot, tmp_path)
    workspace = Workspace(tmp_path)
    assert robot.call_service("irl_recorder/start").success
    robot.run_for(4, FORWARD)
    for _ in range(40):  # run in real time, because the bag is flushed on the steady clock
        robot.step_simulation(FORWARD)
        time.sleep(0.05)
    assert not workspace.list_finished_recordings()
    recorder.popen.send_signal(signal.SIGKILL)
    recorder.popen.wait()

    (bag,) = workspace.list_finished_recordings()
    assert not (bag / "metadata.yaml").exists()
    (demonstration,) = load_demos(bag)
    assert robot.now - demonstration.times[-1] <= 1.0
    assert train([demonstration], model="linear", steps=2, site_epochs=0).metadata["driven_m"] > 2


def test_full_disk_is_reported_and_leaves_earlier_bags_intact(robot, tmp_path):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    script = 'mount -t tmpfs -o size=4m small "$0" && exec "$@"'
    command_prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(mount_point)]
    if subprocess.run([*command_prefix, "true"], check=False).returncode:
        pytest.skip("this user may not mount a tmpfs in a new mount namespace")
    program = [*command_prefix, sys.executable, "-m", "irl_planner.ros", "recorder"]
    recorder = start_recorder(robot, mount_point, program=program)
    # The tmpfs is visible only through the recorder's mount namespace.
    tmpfs = Path(f"/proc/{recorder.popen.pid}/root") / mount_point.relative_to("/")
    assert record_forward_drive(robot, 4).success
    (earlier_bag,) = (tmpfs / "recordings").iterdir()

    assert robot.call_service("irl_recorder/start").success
    filler_path = tmpfs / "filler"
    with filler_path.open("wb", buffering=0) as filler:
        filler.write(bytes(8 << 20))
    robot.run_until(lambda: "free space" in robot.get_status("recorder"))
    assert robot.status_history["irl_recorder"][-1].level == DiagnosticStatus.ERROR
    assert not robot.call_service("irl_recorder/start").success
    assert len(load_demos(shutil.copytree(earlier_bag, tmp_path / "copy"))) == 1

    filler_path.unlink()
    assert record_forward_drive(robot, 1).success
