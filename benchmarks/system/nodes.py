"""The planner node's command latency while the learner trains, and each node's resource use.

Needs rclpy: `make .venv-ros/installed`, then `.venv-ros/bin/python benchmarks/run.py nodes`.
A tick is on time if its command is sent within one control period of the /clock message that
triggered it. Both times are DDS source timestamps. A tick that sends no command counts as late.
"""

import math
import os
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from irl_planner.core.errors import InputError
from irl_planner.datasets.scenes import save_scene
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import World, make_world

DRIVE_DURATION = 60  # [s]
GOAL_INTERVAL = 20  # [s]; short enough that the robot never arrives, so that no tick is idle
CONTROL_PERIOD = 0.05  # [s]
READY_CONDITIONS = {
    "simulator": lambda probe: probe.get_status("simulator") not in ("", "starting"),
    "recorder": lambda probe: probe.get_status("recorder") == "ready",
    "learner": lambda probe: probe.get_status("learner").startswith("idle"),
    "planner": lambda probe: probe.get_diagnostic_value("planner", "ready") == "True",
}
"""For each node, in start order, a predicate on the probe that holds once the node is ready."""


def run_benchmark(device: str, data_directory: Path | None) -> list[dict]:
    """Return the latency row, then a row for each node. ROS traffic stays on loopback."""
    if find_spec("rclpy") is None:
        raise InputError("the benchmark 'nodes' needs rclpy; run it with .venv-ros/bin/python")
    sys.path.append(str(Path(__file__).resolve().parents[2] / "test"))
    import rclpy
    from ros.harness import Probe, keep_on_loopback

    with tempfile.TemporaryDirectory() as directory:
        keep_on_loopback(directory)
        rclpy.init()
        with Probe() as probe:
            return measure_nodes(probe, Path(directory))


def measure_nodes(probe, workspace: Path) -> list[dict]:
    """Start all nodes on `workspace` through `probe`, drive while training, and return the rows."""
    world = make_world("corridors", 0)
    save_scene(workspace / "recordings" / "scene", world.map, Operator(world).demonstrations(10))
    pids, startup_times = start_nodes(probe, workspace)
    probe.call_service("irl_recorder/start")
    probe.call_service("irl_learner/train")
    probe.wait_until(lambda: probe.get_diagnostic_value("learner", "step").startswith("learning"))
    child_pids = Path(f"/proc/{pids['learner']}/task/{pids['learner']}/children").read_text()
    pids["worker"] = max(map(int, child_pids.split()), key=read_cpu_seconds)

    initial_cpu_seconds = {name: read_cpu_seconds(pid) for name, pid in pids.items()}
    start_time = time.monotonic()
    delays = measure_command_delays(probe, world)
    elapsed = time.monotonic() - start_time
    latency_row = {
        "case": "median delay of a command, at 20 Hz while training",
        "ours_s": float(np.median(delays)),
        "ticks": len(delays),
        "on_time_percent": 100 * float(np.mean(delays < CONTROL_PERIOD)),
        "p99_ms": 1e3 * float(np.percentile(delays, 99, method="higher")),
        "worst_ms": 1e3 * float(delays.max()),
        "models_swapped": int(probe.get_diagnostic_value("planner", "models_loaded")) - 1,
    }
    usage = {}
    for name, pid in pids.items():
        cpu_percent = 100 * (read_cpu_seconds(pid) - initial_cpu_seconds[name]) / elapsed
        usage[name] = f"{cpu_percent:.0f}% of a core, {read_peak_megabytes(pid)} MB"
    usage["learner"] += f", and its worker {usage['worker']}"
    node_rows = [
        {"case": f"{name}: start-up", "ours_s": seconds, "uses": usage[name]}
        for name, seconds in startup_times.items()
    ]
    return [latency_row, *node_rows]


def start_nodes(probe, workspace: Path) -> tuple[dict[str, int], dict[str, float]]:
    """Start the nodes in turn on `workspace`; return their process ids and start-up times [s]."""
    parameters = {
        "directory": str(workspace),
        "use_sim_time": True,
        "learner.automatic": False,
        "simulator.cmd_vel_type": "stamped",
    }
    pids, startup_times = {}, {}
    for name, is_ready in READY_CONDITIONS.items():
        start_time = time.monotonic()
        # The recorder skips autonomous driving. The remapping hides it, so that a bag is written.
        remapping = ("-r", "irl_planner/driving:=unused") if name == "recorder" else ()
        pids[name] = probe.start_node(name, parameters, *remapping).popen.pid
        probe.wait_until(partial(is_ready, probe))
        startup_times[name] = time.monotonic() - start_time
    return pids, startup_times


def measure_command_delays(probe, world: World) -> np.ndarray:
    """Drive in `world` while training; return each tick's delay [s], inf if it sent no command."""
    from geometry_msgs.msg import TwistStamped
    from ros.corridor import GoalSender
    from rosgraph_msgs.msg import Clock

    clock_times, command_times = {}, {}

    def record_first_timestamp(times_by_tick, stamp, message_info):
        tick = round((stamp.sec + stamp.nanosec * 1e-9) / CONTROL_PERIOD)
        times_by_tick.setdefault(tick, message_info["source_timestamp"] * 1e-9)

    def on_clock(message, message_info):
        record_first_timestamp(clock_times, message.clock, message_info)

    def on_command(message, message_info):
        record_first_timestamp(command_times, message.header.stamp, message_info)

    probe.create_subscription(Clock, "/clock", on_clock, 100)
    probe.create_subscription(TwistStamped, "cmd_vel", on_command, 100)
    goal_sender = GoalSender(probe)
    goals = np.concatenate(world.sample_trips(6, seed=1))
    for _ in range(DRIVE_DURATION // GOAL_INTERVAL):
        x, y = max(goals, key=lambda goal: math.dist(goal, goal_sender.position))
        goal_sender.send_goal((x, y, 0.0))
        end_time = time.monotonic() + GOAL_INTERVAL
        while time.monotonic() < end_time:
            probe.spin_once()
            if not probe.get_status("learner").startswith("training"):
                probe.call_service("irl_learner/train")
    ticks = range(max(min(clock_times), min(command_times)), max(clock_times))
    return np.array([command_times.get(tick, math.inf) - clock_times[tick] for tick in ticks])


def read_cpu_seconds(pid: int) -> float:
    """Return the user plus system CPU time [s] of the process `pid`."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def read_peak_megabytes(pid: int) -> int:
    """Return the peak resident memory [MB] of the process `pid`."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
