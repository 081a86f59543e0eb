"""Settings that only the ROS nodes use."""

from dataclasses import dataclass

from irl_planner.config.schema import Section, declare_setting

_COMMAND_TYPES = ("twist", "stamped")  # geometry_msgs/Twist and geometry_msgs/TwistStamped


@dataclass(frozen=True)
class TopicSettings(Section):
    """The `topics` section. An empty name means that the robot has no such topic."""

    SECTION_NAME = "topics"

    map: str = declare_setting("map", "OccupancyGrid topic of the static map")
    scan: str = declare_setting("scan", "LaserScan topic")
    cloud: str = declare_setting("", "PointCloud2 topic for terrain layers and obstacles")
    extra_scans: tuple[str, ...] = declare_setting(
        (), "Further LaserScan topics for the planner's obstacles; they are not recorded"
    )
    extra_clouds: tuple[str, ...] = declare_setting(
        (), "Further PointCloud2 topics for the planner's obstacles; they are not recorded"
    )
    odom: str = declare_setting("odom", "Odometry topic for the robot's velocity")
    layers: tuple[str, ...] = declare_setting(
        (), "OccupancyGrid layers as NAME=TOPIC; topics named layers/NAME need no entry"
    )
    cmd_vel: str = declare_setting("cmd_vel", "Topic of the planner's velocity commands")
    teleop: str = declare_setting(
        "cmd_vel_teleop", "Topic of the operator's velocity commands, if it is not cmd_vel"
    )
    joy: str = declare_setting("joy", "Joy topic for the recorder's buttons")
    goal: str = declare_setting("goal_pose", "PoseStamped topic for navigation goals")


@dataclass(frozen=True)
class FrameSettings(Section):
    """The `frames` section."""

    SECTION_NAME = "frames"

    global_frame: str = declare_setting("map", "TF frame of the map and of plans")
    robot_base_frame: str = declare_setting("base_link", "TF frame at the footprint's origin")


@dataclass(frozen=True)
class RecorderSettings(Section):
    """The `recorder` section."""

    SECTION_NAME = "recorder"

    automatic: bool = declare_setting(
        False, "Record whenever the robot moves and the planner is not driving it"
    )
    takeovers: bool = declare_setting(
        True, "Record the operator's takeovers from the planner as corrections"
    )
    idle_time: float = declare_setting(
        2.0, "Duration of standstill that ends an automatic recording [s]", above=0
    )
    record_button: int = declare_setting(
        0, "Index of the Joy button that starts and stops a recording; -1 disables it", minimum=-1
    )
    discard_button: int = declare_setting(
        1, "Index of the Joy button that discards a recording; -1 disables it", minimum=-1
    )


@dataclass(frozen=True)
class LearnerSettings(Section):
    """The `learner` section."""

    SECTION_NAME = "learner"

    automatic: bool = declare_setting(True, "Start training whenever the recordings change")
    resume: bool = declare_setting(True, "Initialise training from the current model")
    niceness: int = declare_setting(
        15, "Nice value of the training process; higher means lower priority", minimum=0, maximum=19
    )
    tolerance: float = declare_setting(
        0.1,
        "Fraction by which a new model's mean distance from the demonstrations may exceed "
        "the current model's",
        minimum=0,
    )
    correction_distance: float = declare_setting(
        1.0, "Deviation beyond which a newer demonstration supersedes an older one [m]", above=0
    )


@dataclass(frozen=True)
class PlannerSettings(Section):
    """The `planner` section."""

    SECTION_NAME = "planner"

    model: str = declare_setting(
        "", "Model file, reloaded when it changes; if empty, the learner's current model"
    )
    cmd_vel_type: str = declare_setting(
        "auto",
        "Command message type, Twist or TwistStamped; auto uses the type of the subscribers",
        choices=("auto", *_COMMAND_TYPES),
    )
    input_patience: float = declare_setting(
        5.0,
        "Time for which the stopped robot waits for missing input before failing [s]",
        minimum=0,
    )
    shown_samples: int = declare_setting(
        20, "Number of sampled paths published for each plan", minimum=0, maximum=1000
    )
    action_prefix: str = declare_setting(
        "irl_planner/",
        "Prefix of the Nav2 action names; if empty, the node replaces Nav2's servers",
    )


@dataclass(frozen=True)
class SimulatorSettings(Section):
    """The `simulator` section."""

    SECTION_NAME = "simulator"

    world: str = declare_setting("corridors", "Type of world to generate if no map is given")
    map: str = declare_setting("", "Nav2 map YAML file to use as the world")
    corridors: tuple[str, ...] = declare_setting(
        (), "Corridors of that map for the simulated operator, as X,Y,LENGTH,WIDTH,ANGLE [m, rad]"
    )
    start: str = declare_setting(
        "", "Initial robot pose as X,Y,YAW [m, rad]; if empty, a free position is chosen"
    )
    laser: str = declare_setting(
        "0,0,0",
        "Position at which the stage node puts the `laser` frame on the robot, as X,Y,Z [m]",
    )
    demonstrations: int = declare_setting(
        0, "Number of demonstrations that the simulated operator drives", minimum=0
    )
    side: str = declare_setting(
        "right",
        "Side of a corridor that the simulated operator keeps to",
        choices=("right", "left"),
    )
    cmd_vel_type: str = declare_setting(
        "twist", "Command message type of the simulated robot", choices=_COMMAND_TYPES
    )
    real_time_factor: float = declare_setting(
        1.0, "Maximum ratio of simulated time to wall-clock time", above=0
    )
