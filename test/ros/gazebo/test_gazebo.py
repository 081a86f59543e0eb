"""Recording, training and driving in headless Gazebo, with the shipped configuration."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from geometry_msgs.msg import Twist
from ros.corridor import (
    MAP_PATH,
    PARAMS_FILE_ARGUMENTS,
    GoalSender,
    compute_right_side_fraction,
    wait_for_training,
)
from ros.harness import CONFIG, ROOT, Probe
from std_msgs.msg import String

from irl_planner.ros.message_builders import make_twist

GAZEBO_PREFIX = ROOT / ".venv-gazebo"


def start_gazebo(probe, home_directory):
    if not (GAZEBO_PREFIX.is_dir() and shutil.which("xvfb-run")):
        pytest.skip("requires xvfb-run, and the Gazebo that `make test-gazebo` installs")
    # The ROS wheels would restart Gazebo's embedded Python, and their libraries conflict with its.
    server_environment = {
        **os.environ,
        "_ROS_WHEELS_BOOTSTRAP_COMPLETE": "1",
        "HOME": str(home_directory),
    }
    server_environment.pop("LD_LIBRARY_PATH", None)
    server_command = ["gz", "sim", "-s", "-r", CONFIG / "gazebo" / "corridor.sdf"]
    probe.start_process(
        ["xvfb-run", "-a", "micromamba", "run", "-p", GAZEBO_PREFIX, *server_command],
        env=server_environment,
    )
    bridge_environment = {
        **os.environ,
        "GAZEBO_SITE_PACKAGES": sysconfig.get_path("purelib", vars={"base": GAZEBO_PREFIX}),
        "LD_PRELOAD": str(GAZEBO_PREFIX / "lib" / "libstdc++.so.6"),  # newer than the system's
    }
    bridge_script = Path(__file__).with_name("bridge.py")
    probe.start_process(
        [sys.executable, bridge_script, CONFIG / "gazebo" / "bridge.yaml"], env=bridge_environment
    )


def test_robot_learns_to_keep_right_without_collisions(tmp_path):
    with Probe() as probe:
        start_gazebo(probe, tmp_path)
        contacts = probe.collect_messages(String, "contacts", 10)
        goal_sender = GoalSender(probe)
        parameters = {
            "directory": str(tmp_path),
            "learner.automatic": False,
            "learner.niceness": 0,
            "simulator.map": str(MAP_PATH),
            "simulator.demonstrations": 2,
        }
        for name in ("planner", "learner", "recorder", "stage"):
            probe.start_node(name, parameters, *PARAMS_FILE_ARGUMENTS)
        probe.wait_until(lambda: probe.get_diagnostic_value("stage", "trips_done") == "2")
        probe.wait_for_status("recorder", "saved")
        assert probe.call_service("irl_learner/train").success
        assert wait_for_training(probe, 1).startswith("accepted")
        probe.wait_until(lambda: probe.get_diagnostic_value("planner", "model"))

        goal = goal_sender.get_goal_in_other_room()
        goal_sender.send_goal(goal)
        right_fraction = compute_right_side_fraction(goal_sender.wait_for_arrival(goal))
        print(f"on the right side for {right_fraction:.1%} of the corridor")
        assert right_fraction >= 0.95
        assert not contacts

        # Positive control: the bumper reports a contact when the robot is driven into the wall.
        command_publisher = probe.create_publisher(Twist, "cmd_vel", 1)
        probe.create_timer(0.1, lambda: command_publisher.publish(make_twist((0.5, 0, 0))))
        assert "walls" in probe.wait_until(lambda: contacts, timeout=120)[0].data
