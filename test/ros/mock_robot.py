"""A mock robot that the test steps in simulated time.

Its configuration covers edge cases: the laser is mounted upside down and facing backward, scans are
best effort, localisation is stamped one second ahead as by AMCL, and the base subscribes to
TwistStamped and has no command timeout.
"""

import array
import math
import time
from dataclasses import replace

import numpy as np
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import OccupancyGrid, Odometry
from rcl_interfaces.srv import GetParameters
from rclpy.qos import qos_profile_sensor_data
from ros.corridor import MAP_PATH, make_pose_stamped
from ros.harness import LATCHED_QOS, Probe
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from tf2_msgs.msg import TFMessage

from irl_planner import load_map
from irl_planner.ros.message_builders import (
    make_header,
    make_occupancy_grid,
    make_pose,
    make_transform,
    make_twist,
)
from irl_planner.sim.simulator import Simulator

TIME_STEP = 0.05  # [s], equal to the control period
ODOM_ORIGIN = 3.0, -2.0, 0.8  # x, y [m] and yaw [rad] of the odom frame in the map frame
# Moves the clock and TF into the robot's namespace, so that several robots can coexist.
REMAPPINGS = ("-r", "/clock:=clock", "-r", "/tf:=tf", "-r", "/tf_static:=tf_static")
_COMMAND_TIMEOUT = 5  # [s] of wall time for which a step waits for the next command


def to_odom_frame(pose):
    x, y, yaw = ODOM_ORIGIN
    position = complex(pose[0] - x, pose[1] - y) * complex(math.cos(yaw), -math.sin(yaw))
    return position.real, position.imag, pose[2] - yaw


def add_box(grid_map, centre, size, value=100):
    """Return a copy of `grid_map` with `value` in the box of `size` [m] around `centre` [m]."""
    inside = (np.abs(grid_map.grid.compute_centres() - centre) < np.divide(size, 2)).all(axis=-1)
    return replace(grid_map, occupancy=np.where(inside, value, grid_map.occupancy).astype(np.int8))


class MockRobot(Probe):
    """Publishes the clock, TF and sensor data of a simulated robot, and executes cmd_vel."""

    def __init__(self, namespace):
        super().__init__(namespace)
        self.map = load_map(MAP_PATH)
        self.step_count = 200
        self.muted_topics = set()
        self.last_publish_times = {}
        self.sensor_callbacks = []
        """Called whenever a scan is due, to publish further sensor data."""
        self.commands = self.collect_messages(TwistStamped, "cmd_vel", 100)
        self.lockstep_node = None
        """The executable name of the node for which each step waits."""
        self.topic_publishers = {
            topic: self.create_publisher(message_type, topic, qos)
            for topic, message_type, qos in (
                ("clock", Clock, 10),
                ("tf", TFMessage, 100),
                ("odom", Odometry, 100),
                ("scan", LaserScan, qos_profile_sensor_data),
                ("map", OccupancyGrid, LATCHED_QOS),
                ("tf_static", TFMessage, LATCHED_QOS),
                ("goal_pose", PoseStamped, 1),
            )
        }
        laser_transform = make_transform(make_header(0, "base_link"), "laser", (0, 0, 0))
        laser_transform.transform.rotation.y, laser_transform.transform.rotation.w = 1.0, 0.0
        self.topic_publishers["tf_static"].publish(TFMessage(transforms=[laser_transform]))
        self.reset_pose((0, 0, 0))

    @property
    def now(self):
        return self.step_count * TIME_STEP

    @property
    def pose(self):
        return self.simulator.pose

    @property
    def last_command(self):
        twist = self.commands[-1].twist if self.commands else TwistStamped().twist
        return twist.linear.x, twist.linear.y, twist.angular.z

    def start_node(self, name, parameters, **options):
        """Start the node `name` on this robot's clock, and step in lockstep with it from now on."""
        self.lockstep_node = name
        parameters = {"use_sim_time": True, **parameters}
        return super().start_node(name, parameters, *REMAPPINGS, **options)

    def reset_pose(self, pose, true_map=None):
        """Restart the simulation at `pose` on the ground-truth `true_map`; unmute all topics."""
        self.simulator = Simulator(true_map or self.map, pose)
        self.track = []
        self.muted_topics.clear()
        self.commands.clear()

    def publish_map(self, grid_map, publisher=None, frame="map"):
        publisher = publisher or self.topic_publishers["map"]
        header = make_header(0, frame)
        publisher.publish(make_occupancy_grid(header, grid_map.grid, grid_map.occupancy))

    def publish_goal(self, *goal, frame="map"):
        self.topic_publishers["goal_pose"].publish(make_pose_stamped(*goal, frame=frame))

    def publish_unless_muted(self, topic, message):
        if topic not in self.muted_topics:
            self.topic_publishers[topic].publish(message)
            self.last_publish_times[topic] = self.now

    def step_simulation(self, command=None):
        """Advance by one control period, and wait until `lockstep_node` has processed it."""
        self.simulator.step(command or self.last_command, TIME_STEP)
        self.track.append(self.pose[:2])
        self.step_count += 1
        self._publish_state()
        command_count = len(self.commands)
        deadline = time.monotonic() + _COMMAND_TIMEOUT
        if self.lockstep_node:
            self.ping_node(self.lockstep_node)
        while (
            any(self.last_command)
            and len(self.commands) == command_count
            and time.monotonic() < deadline
        ):
            self.spin_once()

    def ping_node(self, name):
        """Wait for a service round trip, which shows that the executor of irl_`name` has run."""
        self.call_service(f"irl_{name}/get_parameters", service_type=GetParameters)

    def run_for(self, seconds, command=None):
        for _ in range(round(seconds / TIME_STEP)):
            self.step_simulation(command)

    def run_until(self, condition):
        """Like `wait_until`, but simulated time advances."""
        return self.wait_until(condition, on_poll=self.step_simulation)

    def run_until_status(self, name, *prefixes):
        """Like `wait_for_status`, but simulated time advances."""
        return self.wait_for_status(name, *prefixes, on_poll=self.step_simulation)

    def wait_for_planner(self):
        def step_and_sleep():
            self.step_simulation()
            time.sleep(0.02)  # leaves CPU time for the planner's model loading thread

        self.wait_until(
            lambda: self.get_diagnostic_value("planner", "ready") == "True", on_poll=step_and_sleep
        )
        self.run_for(0.5)

    def send_goal(self, *goal, frame="map"):
        """Publish `goal` (x, y and optionally yaw), and run until the robot moves."""
        self.wait_until(self.topic_publishers["goal_pose"].get_subscription_count)
        self.publish_goal(*goal, frame=frame)
        self.run_until_status("planner", "driving")
        self.run_until(lambda: any(self.last_command))

    def assert_arrives_at(self, x, y):
        assert self.run_until_status("planner", "arrived", "stopped").startswith("arrived")
        self.run_until(lambda: not any(self.last_command))
        assert math.dist(self.pose[:2], (x, y)) < 0.3
        assert not self.simulator.collisions

    def assert_commands_end_with_zero(self):
        """Run until a zero command, assert that no command follows, and return its stamp [s]."""
        self.run_until(lambda: not any(self.last_command))
        command_count = len(self.commands)
        self.run_for(1.0)
        assert len(self.commands) == command_count
        stamp = self.commands[-1].header.stamp
        return stamp.sec + stamp.nanosec * 1e-9

    def _publish_state(self):
        header = make_header(self.now, "odom")
        odom_pose = to_odom_frame(self.pose)
        transforms = [make_transform(header, "base_link", odom_pose)]
        if self.step_count % 4 == 0:
            future_header = make_header(self.now + 1, "map")
            transforms.append(make_transform(future_header, "odom", ODOM_ORIGIN))
        odometry = Odometry(header=header, child_frame_id="base_link")
        odometry.pose.pose = make_pose(odom_pose)
        odometry.twist.twist = make_twist(self.simulator.velocity)
        self.publish_unless_muted("tf", TFMessage(transforms=transforms))
        self.publish_unless_muted("odom", odometry)
        if self.step_count % 2 == 0:
            self.publish_unless_muted("scan", self._measure_scan())
            for callback in self.sensor_callbacks:
                callback()
        self.publish_unless_muted("clock", Clock(clock=header.stamp))

    def _measure_scan(self):
        # The laser is rotated by pi about its y axis, so bearing b appears at the angle pi - b.
        angles = self.simulator.beam_angles
        return LaserScan(
            header=make_header(self.now, "laser"),
            angle_min=float(math.pi - angles[-1]),
            angle_increment=float(angles[1] - angles[0]),
            range_min=0.05,
            range_max=self.simulator.settings.lidar_range,
            ranges=array.array("f", self.simulator.measure_ranges()[::-1].tobytes()),
        )
