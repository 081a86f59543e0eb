"""Settings of the controller that follows a plan. Names follow Nav2 where it has an equivalent."""

from dataclasses import dataclass

from irl_planner.config.schema import Section, declare_setting


@dataclass(frozen=True)
class ControlSettings(Section):
    """The `control` section."""

    SECTION_NAME = "control"

    controller_frequency: float = declare_setting(
        20.0, "Rate of the control loop [Hz]", minimum=2, maximum=200
    )
    batch_size: int = declare_setting(
        1024, "Number of trajectories that MPPI samples per update", minimum=32, maximum=262_144
    )
    time_steps: int = declare_setting(
        56, "Number of time steps in each sampled trajectory", minimum=10, maximum=256
    )
    model_dt: float = declare_setting(
        0.05, "Duration of one time step of a trajectory [s]", minimum=0.01, maximum=0.2
    )
    temperature: float = declare_setting(
        0.05, "MPPI's temperature, per metre that the robot can cover in the horizon", above=0
    )
    min_noise: float = declare_setting(
        0.08, "Smallest standard deviation of a sample, as a fraction of the top speeds", above=0
    )
    max_noise: float = declare_setting(
        0.8, "Largest standard deviation of a sample, as a fraction of the top speeds", above=0
    )
    smoothness: float = declare_setting(
        1.0, "Multiplier of the cost of changing the velocity", minimum=0, maximum=100
    )
    xy_goal_tolerance: float = declare_setting(
        0.25, "Maximum distance from the end of the plan on arrival [m]", minimum=0.02
    )
    yaw_goal_tolerance: float = declare_setting(
        0.25, "Maximum heading error on arrival, if the goal has a heading [rad]", minimum=0.02
    )
    pose_timeout: float = declare_setting(
        0.25, "Maximum age of the pose; the robot stops while its pose is older [s]", above=0
    )
    scan_timeout: float = declare_setting(
        0.25, "With require_scan, the time without a usable scan that stops the robot [s]", above=0
    )
    require_scan: bool = declare_setting(
        True, "Stop when scans time out; if false, scans are optional but are still used"
    )
    movement_time_allowance: float = declare_setting(
        15.0, "Time without progress along the plan after which the goal fails [s]", above=0
    )
    replan_period: float = declare_setting(
        1.0, "Interval between checks of whether the current goal needs a new plan [s]", above=0
    )
    use_learned_speed: bool = declare_setting(
        True, "Limit the speed to the learned operator speed, if the model has one"
    )
