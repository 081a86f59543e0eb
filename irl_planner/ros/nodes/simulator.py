"""The simulator node: runs the built-in simulator, and publishes /clock, TF, odometry and scans."""

import array
import math
import time
from typing import Any

from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Bool
from tf2_msgs.msg import TFMessage

from irl_planner.core.motion import ZERO_VELOCITY
from irl_planner.ros import topics
from irl_planner.ros.message_builders import make_header, make_pose, make_transform, make_twist
from irl_planner.ros.nodes.scenario_base import ODOM_FRAME, ScenarioNode
from irl_planner.sim.scenario import choose_start_pose
from irl_planner.sim.simulator import Simulator

_MAX_TIME_STEP = 0.05  # [s] of simulated time
_COMMAND_TIMEOUT = 0.5  # [s] of simulated time until the robot stops, as in diff_drive_controller
_PLANNER_TIMEOUT = 2.0  # [s] of wall time for which the clock waits for the planner's command
_ROUNDING_TOLERANCE = 1e-6  # for comparing multiples of the time step


class SimulatorNode(ScenarioNode):
    """Steps the simulation in lockstep with a driving planner, so CPU load changes no result."""

    def __init__(self) -> None:
        super().__init__("irl_simulator")
        topic_names = self.settings.topics
        self._control_period = 1 / self.settings.control.controller_frequency
        self._time_step = min(_MAX_TIME_STEP, self._control_period)
        self._clock_publisher = self.create_publisher(Clock, "/clock", 10)
        self._tf_publisher = self.create_publisher(TFMessage, "/tf", 100)
        self._odom_publisher = self.create_publisher(Odometry, topic_names.odom, 50)
        self._scan_publisher = self.create_publisher(
            LaserScan, topic_names.scan, topics.make_best_effort_qos(5)
        )
        self._is_planner_driving = False
        self._reset_simulation()
        self.create_subscription(
            self.command_message_type, topic_names.cmd_vel, self._on_command, 10
        )
        self.create_subscription(Bool, topics.DRIVING_TOPIC, self._on_driving, topics.LATCHED_QOS)
        self.create_trigger_service("reset", self._reset_simulation)
        wall_period = self._time_step / self.settings.simulator.real_time_factor
        self.create_steady_timer(wall_period, self._step_simulation)

    def get_diagnostic_values(self) -> dict[str, Any]:
        """Return the operator's trip counts and the robot's collision count."""
        return {**super().get_diagnostic_values(), "collisions": len(self._simulator.collisions)}

    @property
    def _simulated_time(self) -> float:
        return self._step_count * self._time_step

    def _reset_simulation(self) -> str:
        settings = self.settings
        start = choose_start_pose(self.world, settings)
        self._simulator = Simulator(self.world.map, start, settings.robot, settings.simulation)
        self._step_count = 0
        self._last_scan_index = -1
        self._command = ZERO_VELOCITY
        self._command_time = 0.0
        self._command_wall_time = 0.0
        self.operator.restart_trip()
        return "reset the clock to 0 and the robot to its start pose"

    def _on_command(self, message: Any) -> None:
        self._command = topics.get_velocity(message)
        self._command_time = self._simulated_time
        self._command_wall_time = time.monotonic()

    def _on_driving(self, message: Any) -> None:
        self._is_planner_driving = message.data

    def _step_simulation(self) -> None:
        now = self._simulated_time
        command_age = now - self._command_time
        is_command_due = (
            self._is_planner_driving
            and any(self._command)
            and command_age > self._control_period - _ROUNDING_TOLERANCE
        )
        if is_command_due and time.monotonic() - self._command_wall_time < _PLANNER_TIMEOUT:
            return
        command = self.step_operator(now, self._simulator.pose)
        if command is None:
            command = self._command if command_age < _COMMAND_TIMEOUT else ZERO_VELOCITY
        self._simulator.step(command, self._time_step)
        self._step_count += 1
        self._publish_state(self._simulated_time)

    def _publish_state(self, now: float) -> None:
        simulator = self._simulator
        base_frame = self.settings.frames.robot_base_frame
        pose = simulator.measure_state().pose
        header = make_header(now, ODOM_FRAME)
        self._tf_publisher.publish(TFMessage(transforms=[make_transform(header, base_frame, pose)]))
        odometry = Odometry(header=header, child_frame_id=base_frame)
        odometry.pose.pose = make_pose(pose)
        odometry.twist.twist = make_twist(simulator.velocity)
        self._odom_publisher.publish(odometry)
        scan_index = math.floor(now * simulator.settings.scan_frequency + _ROUNDING_TOLERANCE)
        if scan_index > self._last_scan_index:
            self._last_scan_index = scan_index
            self._scan_publisher.publish(self._measure_scan(now))
        self._clock_publisher.publish(Clock(clock=header.stamp))

    def _measure_scan(self, now: float) -> Any:
        angles = self._simulator.beam_angles
        return LaserScan(
            header=make_header(now, self.settings.frames.robot_base_frame),
            angle_min=float(angles[0]),
            angle_max=float(angles[-1]),
            angle_increment=float(angles[1] - angles[0]),
            range_max=self._simulator.settings.lidar_range,
            ranges=array.array("f", self._simulator.measure_ranges().tobytes()),
        )
