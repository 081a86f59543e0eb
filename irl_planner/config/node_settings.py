"""The settings tree, extended with the sections of the ROS nodes."""

from dataclasses import dataclass, field

from irl_planner.config import nodes
from irl_planner.config.schema import declare_setting
from irl_planner.config.settings import Settings


@dataclass(frozen=True)
class NodeSettings(Settings):
    """All ROS parameters, addressed by dotted name. One parameter file serves all nodes."""

    directory: str = declare_setting(
        "~/.ros/irl_planner", "Workspace directory for recordings and models"
    )
    topics: nodes.TopicSettings = field(default_factory=nodes.TopicSettings)
    frames: nodes.FrameSettings = field(default_factory=nodes.FrameSettings)
    recorder: nodes.RecorderSettings = field(default_factory=nodes.RecorderSettings)
    learner: nodes.LearnerSettings = field(default_factory=nodes.LearnerSettings)
    planner: nodes.PlannerSettings = field(default_factory=nodes.PlannerSettings)
    simulator: nodes.SimulatorSettings = field(default_factory=nodes.SimulatorSettings)
