"""The stage node: a map, exact localisation and a simulated operator for an external simulator."""

from typing import Any

from nav_msgs.msg import Odometry

from irl_planner.core import poses
from irl_planner.perception.messages import get_stamp, to_pose
from irl_planner.ros import topics
from irl_planner.ros.message_builders import make_header, make_transform
from irl_planner.ros.nodes.scenario_base import ScenarioNode
from irl_planner.sim.scenario import parse_numbers


class StageNode(ScenarioNode):
    """Runs beside Gazebo, whose odometry frame must be at the origin of the global frame."""

    def __init__(self) -> None:
        super().__init__("irl_stage")
        x, y, z = parse_numbers("laser", self.settings.simulator.laser, "X,Y,Z")
        header = make_header(0, self.settings.frames.robot_base_frame)
        laser_transform = make_transform(header, "laser", (x, y, 0))
        laser_transform.transform.translation.z = z
        self.publish_static_transform(laser_transform)
        self.create_subscription(
            Odometry, self.settings.topics.odom, self._on_odometry, topics.make_best_effort_qos(1)
        )
        self.add_clock_reset_callback(self.operator.restart_trip)

    def _on_odometry(self, message: Any) -> None:
        x, y, yaw = poses.to_planar(to_pose(message))
        self.step_operator(get_stamp(message), (x, y, yaw))
