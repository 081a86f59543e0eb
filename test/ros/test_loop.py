"""End-to-end tests of the simulator, recorder, learner and planner as four processes.

The tests share these processes and depend on running in file order.
"""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from nav2_msgs.msg import CostmapFilterInfo
from nav_msgs.msg import OccupancyGrid
from nav_msgs.msg import Path as PathMessage
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from ros.corridor import (
    MAP_PATH,
    PARAMS_FILE_ARGUMENTS,
    GoalSender,
    compute_right_side_fraction,
    wait_for_training,
)
from ros.harness import FAST_TRAINING_PARAMETERS, Probe
from rosbags.highlevel import AnyReader
from std_msgs.msg import Float32
from visualization_msgs.msg import Marker

from irl_planner import Planner, load_demos, load_map, load_model
from irl_planner.nav2_export.masks import compute_nav2_masks


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    with Probe("/loop") as probe:
        probe.directory = tmp_path_factory.mktemp("loop")
        probe.model_path = probe.directory / "models" / "current.model"
        parameters = {
            **FAST_TRAINING_PARAMETERS,
            "directory": str(probe.directory),
            "learner.automatic": False,
            "simulator.map": str(MAP_PATH),
            "simulator.start": "0,0,0",
            "simulator.demonstrations": 2,
            "simulator.real_time_factor": 6.0,
        }
        probe.node_processes = {
            name: probe.start_node(name, parameters, *PARAMS_FILE_ARGUMENTS)
            for name in ("planner", "learner", "recorder", "simulator")
        }
        probe.goal_sender = GoalSender(probe)
        yield probe


def set_learner_parameters(probe, values):
    parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
    request = SetParameters.Request(parameters=parameters)
    return probe.call_service("irl_learner/set_parameters", request, SetParameters).results


def list_recordings(probe):
    return sorted(path.parent for path in probe.directory.glob("recordings/*/metadata.yaml"))


def get_model_load_count(probe):
    return int(probe.get_diagnostic_value("planner", "models_loaded"))


def is_process_alive(pid):
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return False
    return state != "Z"  # zombie


def test_each_operator_trip_is_recorded_as_a_standard_bag(probe):
    probe.wait_until(lambda: probe.get_diagnostic_value("simulator", "trips_done") == "2")
    probe.wait_for_status("recorder", "saved")
    assert len(load_demos(probe.directory / "recordings")) == 2
    for bag in list_recordings(probe):
        with AnyReader([bag]) as reader:
            counts = {topic: info.msgcount for topic, info in reader.topics.items()}
        assert counts.keys() == {"/map", "/tf_static", "/tf", "/odom", "/scan", "/cmd_vel"}
        assert min(counts[topic] for topic in ("/tf", "/odom", "/scan", "/cmd_vel")) > 100


def test_planner_is_ready_without_a_model_and_reports_it(probe):
    probe.wait_until(lambda: probe.get_diagnostic_value("planner", "ready") == "True")
    probe.wait_until(lambda: "no model yet" in probe.get_status("planner"))


def test_training_can_be_cancelled_and_parameters_are_validated(probe):
    assert probe.call_service("irl_learner/train").success
    assert "already training" in probe.call_service("irl_learner/train").message
    assert probe.call_service("irl_learner/cancel").success
    assert not probe.call_service("irl_learner/cancel").success
    assert not probe.model_path.exists()
    (result,) = set_learner_parameters(probe, {"training.method": "guess"})
    assert not result.successful
    assert "maxent" in result.reason


def test_learner_publishes_progress_and_planner_loads_the_model(probe):
    progress = probe.collect_messages(Float32, "irl_learner/progress", 100)
    costs = probe.collect_messages(OccupancyGrid, "irl_learner/cost")
    markers = probe.collect_messages(Marker, "irl_learner/demonstrations")
    assert set_learner_parameters(probe, {"learner.automatic": True})[0].successful
    assert probe.call_service("irl_learner/train").success
    assert wait_for_training(probe, 1).startswith("accepted")
    probe.wait_until(
        lambda: probe.get_diagnostic_value("planner", "model") == str(probe.model_path)
    )
    probe.wait_until(lambda: costs and markers and progress and progress[-1].data == 1)
    assert len(progress) > 5
    assert len(markers[-1].points) > 100
    assert 1 < max(costs[-1].data) <= 98


def test_robot_keeps_the_demonstrated_side_and_is_not_recorded(probe):
    initial_recordings = list_recordings(probe)
    plans = probe.collect_messages(PathMessage, "irl_planner/plan")
    markers_by_topic = [
        probe.collect_messages(Marker, f"irl_planner/{name}")
        for name in ("samples", "rollouts", "directions")
    ]
    costs = probe.collect_messages(OccupancyGrid, "irl_planner/cost")
    goal = probe.goal_sender.get_goal_in_other_room()
    probe.goal_sender.send_goal(goal)
    assert compute_right_side_fraction(probe.goal_sender.wait_for_arrival(goal)) >= 0.95
    assert probe.get_diagnostic_value("simulator", "collisions") == "0"
    # A lagging recorder can open a bag for the last few poses, and then drops it as too short.
    probe.wait_until(lambda: not probe.get_diagnostic_value("recorder", "recording"))
    assert list_recordings(probe) == initial_recordings
    assert costs
    assert any(plan.poses for plan in plans)
    assert all(any(marker.points for marker in markers) for markers in markers_by_topic)


def test_published_mask_matches_the_exported_mask(probe):
    infos = probe.collect_messages(CostmapFilterInfo, "irl/cost_filter_info")
    info = probe.wait_until(lambda: infos)[-1]
    assert (info.type, info.base, info.multiplier) == (0, 0, 1)
    assert info.filter_mask_topic == "/loop/irl/cost_mask"
    masks = probe.collect_messages(OccupancyGrid, info.filter_mask_topic)
    planner = Planner(load_model(probe.model_path), load_map(MAP_PATH))
    exported = compute_nav2_masks(planner, 0.5).cost
    published = np.array(probe.wait_until(lambda: masks)[-1].data)
    assert np.abs(published - exported.ravel()).max() <= 1


def test_new_demonstration_starts_training_and_a_worse_model_is_refused(probe):
    trained_bytes = probe.model_path.read_bytes()
    no_training = {"learner.resume": False, "training.steps": 0, "training.site_epochs": 0}
    assert all(result.successful for result in set_learner_parameters(probe, no_training))
    assert probe.call_service("irl_simulator/demonstrate").success
    status = wait_for_training(probe, 2)
    assert status.startswith("refused")
    assert "10% worse" in status
    assert probe.model_path.read_bytes() == trained_bytes

    load_count = get_model_load_count(probe)
    assert probe.call_service("irl_learner/force").success
    assert probe.model_path.read_bytes() != trained_bytes
    probe.wait_until(lambda: get_model_load_count(probe) == load_count + 1)
    assert probe.call_service("irl_learner/roll_back").success
    assert probe.model_path.read_bytes() == trained_bytes
    probe.wait_until(lambda: get_model_load_count(probe) == load_count + 2)


def test_killing_the_learner_leaves_the_model_intact_and_the_robot_driving(probe):
    trained_bytes = probe.model_path.read_bytes()
    pid = probe.node_processes["learner"].popen.pid
    set_learner_parameters(probe, {"training.steps": 100_000, "training.epochs": 100_000})
    assert probe.call_service("irl_learner/train").success
    probe.wait_until(lambda: probe.get_diagnostic_value("learner", "step").startswith("learning"))
    child_pids = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    assert child_pids
    goal = probe.goal_sender.get_goal_in_other_room()
    probe.goal_sender.send_goal(goal)
    os.kill(pid, signal.SIGKILL)
    assert compute_right_side_fraction(probe.goal_sender.wait_for_arrival(goal)) >= 0.95
    assert probe.model_path.read_bytes() == trained_bytes
    probe.wait_until(lambda: not any(map(is_process_alive, child_pids)), timeout=60)


def test_robot_drives_again_after_a_simulator_reset(probe):
    goal_sender = probe.goal_sender
    goal_sender.send_goal(goal_sender.get_goal_in_other_room())
    assert probe.call_service("irl_simulator/reset").success
    probe.wait_for_status("planner", "stopped: the clock")
    probe.wait_until(lambda: np.hypot(*goal_sender.position) < 0.5)
    goal = 0.5, 2.0, 0.0
    goal_sender.send_goal(goal)
    goal_sender.wait_for_arrival(goal)


def test_every_node_exits_cleanly(probe):
    for name in ("planner", "recorder", "simulator"):
        assert probe.node_processes[name].terminate_and_wait() == 0
    assert not any("Traceback" in process.output for process in probe.node_processes.values())
