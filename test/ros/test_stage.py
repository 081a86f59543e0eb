"""The simulated operator, in a ROS domain that another robot also uses."""

from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from ros.corridor import MAP_PATH
from ros.harness import Probe


def test_operator_pauses_while_another_node_publishes_odometry():
    with Probe("/shared") as probe:
        commands = probe.collect_messages(Twist, "cmd_vel", 100)
        odometry = probe.collect_messages(Odometry, "odom", 10)
        probe.start_node(
            "simulator", {"simulator.map": str(MAP_PATH), "simulator.real_time_factor": 4.0}
        )
        assert probe.call_service("irl_simulator/demonstrate").success
        probe.wait_until(lambda: commands)

        other_publisher = probe.create_publisher(Odometry, "odom", 10)
        probe.wait_until(lambda: "ROS_DOMAIN_ID" in probe.get_status("simulator"), timeout=30)
        probe.wait_until(lambda: commands[-1] == Twist(), timeout=30)
        command_count = len(commands)
        odometry_count = len(odometry)
        probe.wait_until(lambda: len(odometry) > odometry_count + 100)
        assert len(commands) == command_count

        probe.destroy_publisher(other_publisher)
        probe.wait_until(lambda: commands[-1] != Twist(), timeout=30)
