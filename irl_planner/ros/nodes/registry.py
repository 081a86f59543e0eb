"""The list of node executables, and the factory of each node.

setup.py and the launch files load this module on a Python that may lack rclpy and this package's
dependencies, and the recorder must start without torch. Therefore only the standard library is
imported at module level, and each factory imports its own node.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from irl_planner.ros.base_node import IrlNode


def _create_recorder() -> "IrlNode":
    from irl_planner.ros.nodes.recorder import RecorderNode

    return RecorderNode()


def _create_learner() -> "IrlNode":
    from irl_planner.ros.nodes.learner import LearnerNode

    return LearnerNode()


def _create_planner() -> "IrlNode":
    from irl_planner.ros.nodes.planner import PlannerNode

    return PlannerNode()


def _create_simulator() -> "IrlNode":
    from irl_planner.ros.nodes.simulator import SimulatorNode

    return SimulatorNode()


def _create_stage() -> "IrlNode":
    from irl_planner.ros.nodes.stage import StageNode

    return StageNode()


NODE_FACTORIES: dict[str, Callable[[], "IrlNode"]] = {
    "recorder": _create_recorder,
    "learner": _create_learner,
    "planner": _create_planner,
    "simulator": _create_simulator,
    "stage": _create_stage,
}
"""The factory of each node, by executable name."""
