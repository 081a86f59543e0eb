"""The base class of the simulator and stage nodes."""

from typing import Any

import numpy as np
from nav_msgs.msg import OccupancyGrid
from tf2_msgs.msg import TFMessage

from irl_planner.core.grid_map import OCCUPIED
from irl_planner.core.motion import ZERO_VELOCITY, Pose, Velocity
from irl_planner.ros import topics
from irl_planner.ros.base_node import ERROR, OK, IrlNode
from irl_planner.ros.message_builders import (
    make_header,
    make_occupancy_grid,
    make_transform,
    make_twist,
)
from irl_planner.sim.scenario import TripScheduler, make_scenario_world

ODOM_FRAME = "odom"


class ScenarioNode(IrlNode):
    """Publishes a simulated world's map, and runs the simulated operator.

    The odometry frame coincides with the global frame, so odometry is treated as ground truth.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name, ("topics", "frames", "robot", "simulator", "simulation"))
        self.world = make_scenario_world(self.settings)
        self.operator = TripScheduler(self.world, self.settings)
        self.command_message_type = topics.COMMAND_TYPES[self.settings.simulator.cmd_vel_type]
        self._command_publisher = self.create_publisher(
            self.command_message_type, self.settings.topics.cmd_vel, 10
        )
        self._last_command = ZERO_VELOCITY
        self._is_operator_enabled = False
        self._is_other_robot_present = False
        self._publish_map()
        self.create_trigger_service("demonstrate", self._add_demonstration)
        self.create_steady_timer(topics.GRAPH_POLL_PERIOD, self._poll_graph)

    def step_operator(self, now: float, pose: Pose) -> Velocity | None:
        """Publish and return the operator's command, or return None if the operator is not driving.

        `now` is the simulated time [s], and `pose` is x, y [m] and yaw [rad] in the global frame.
        """
        if self._is_other_robot_present or not self._is_operator_enabled:
            return None
        velocity = self.operator.compute_command(now, pose)
        if velocity is not None:
            self._publish_command(now, velocity)
        return velocity

    def publish_static_transform(self, transform: Any) -> None:
        """Publish the TransformStamped `transform` on /tf_static."""
        publisher = self.create_publisher(TFMessage, "/tf_static", topics.LATCHED_QOS)
        publisher.publish(TFMessage(transforms=[transform]))

    def get_diagnostic_values(self) -> dict[str, Any]:
        """Return the operator's numbers of finished and remaining trips."""
        return {
            "trips_done": self.operator.completed_count,
            "trips_left": self.operator.remaining_count,
        }

    def close(self) -> None:
        """Stop the robot if the operator is driving it."""
        self._stop_robot()

    def _stop_robot(self) -> None:
        if any(self._last_command):
            self._publish_command(self.get_time(), ZERO_VELOCITY)

    def _publish_command(self, now: float, velocity: Velocity) -> None:
        header = None
        if self.settings.simulator.cmd_vel_type == "stamped":
            header = make_header(now, self.settings.frames.robot_base_frame)
        self._command_publisher.publish(make_twist(velocity, header))
        self._last_command = velocity

    def _publish_map(self) -> None:
        grid_map = self.world.map
        header = make_header(0, self.settings.frames.global_frame)
        values_by_topic = {
            f"layers/{name}": np.rint(layer * OCCUPIED) for name, layer in grid_map.layers.items()
        }
        values_by_topic[self.settings.topics.map] = grid_map.occupancy
        for topic, values in values_by_topic.items():
            publisher = self.create_publisher(OccupancyGrid, topic, topics.LATCHED_QOS)
            publisher.publish(make_occupancy_grid(header, grid_map.grid, values))
        self.publish_static_transform(make_transform(header, ODOM_FRAME, (0, 0, 0)))

    def _add_demonstration(self) -> str:
        self.operator.remaining_count += 1
        self._is_operator_enabled = True
        return f"remaining trips: {self.operator.remaining_count}"

    def _poll_graph(self) -> None:
        """Enable the operator once the recorder subscribes, and pause it if a robot may be real."""
        odom_topic = self.resolve_topic_name(self.settings.topics.odom)
        subscribers = self.get_subscriptions_info_by_topic(odom_topic)
        if any(info.node_name == topics.RECORDER_NODE_NAME for info in subscribers):
            self._is_operator_enabled = True
        self._is_other_robot_present = self.count_publishers(odom_topic) > 1
        if self._is_other_robot_present:
            self._stop_robot()
            self.operator.restart_trip()
            self.set_status(
                ERROR,
                f"the operator is paused: {odom_topic} has more than one publisher, and one may "
                "be a real robot; run the simulation with a separate ROS_DOMAIN_ID",
            )
        elif not self.operator.remaining_count:
            self.set_status(OK, "the operator is idle")
        elif self._is_operator_enabled:
            self.set_status(OK, f"the operator is driving trip {self.operator.completed_count + 1}")
        else:
            self.set_status(OK, "the operator is waiting for the recorder")
