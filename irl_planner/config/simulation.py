"""Settings of the built-in simulator."""

from dataclasses import dataclass

from irl_planner.config.schema import Section, declare_setting


@dataclass(frozen=True)
class SimulationSettings(Section):
    """The `simulation` section. The simulated command latency is `robot.model_delay`."""

    SECTION_NAME = "simulation"

    seed: int = declare_setting(0, "Random seed of the simulation", minimum=0)
    lag: float = declare_setting(
        0.04, "Time constant of the wheels' response to a command [s]", minimum=0
    )
    velocity_noise: float = declare_setting(
        0.03, "Standard deviation of the wheel slip, as a fraction of the velocity", minimum=0
    )
    pose_noise: float = declare_setting(
        0.005, "Standard deviation of the localisation drift [m and rad]", minimum=0
    )
    range_noise: float = declare_setting(
        0.01, "Standard deviation of the lidar range noise [m]", minimum=0
    )
    beams: int = declare_setting(
        360, "Number of lidar beams over 360 degrees", minimum=8, maximum=10_000
    )
    lidar_range: float = declare_setting(8.0, "Maximum lidar range [m]", above=0, maximum=200)
    scan_frequency: float = declare_setting(10.0, "Lidar scan rate [Hz]", above=0)
    time_limit: float = declare_setting(3600.0, "Timeout of `drive` in simulated time [s]", above=0)
