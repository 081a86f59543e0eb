"""The root of the settings tree, and loading it from YAML."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from irl_planner.config.control import ControlSettings
from irl_planner.config.planning import PlanningSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.config.routes import RouteSettings
from irl_planner.config.schema import Section, declare_setting
from irl_planner.config.simulation import SimulationSettings
from irl_planner.config.sources import SourceSettings
from irl_planner.config.training import TrainingSettings
from irl_planner.config.yaml_files import read_yaml
from irl_planner.core.errors import InputError

DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class Settings(Section):
    """All settings that a `--config` file may contain."""

    device: str = declare_setting(
        "auto",
        "Compute device; auto uses a GPU where `check-device` found it correct and faster",
        choices=DEVICES,
    )
    robot: RobotSettings = field(default_factory=RobotSettings)
    sources: SourceSettings = field(default_factory=SourceSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    planning: PlanningSettings = field(default_factory=PlanningSettings)
    control: ControlSettings = field(default_factory=ControlSettings)
    routes: RouteSettings = field(default_factory=RouteSettings)
    simulation: SimulationSettings = field(default_factory=SimulationSettings)

    @property
    def sources_for_robot(self) -> SourceSettings:
        """The `sources` section, with `body_radius` raised to at least `robot.robot_radius`."""
        radius = max(self.sources.body_radius, self.robot.robot_radius)
        return replace(self.sources, body_radius=radius)


def load_settings(
    path: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    base: Settings | None = None,
) -> Settings:
    """Return `base`, overridden by the file at `path` and then by `overrides`.

    Args:
        path: A YAML settings file, or None to read no file.
        overrides: Values by dotted name, such as {"robot.vx_max": 0.3}.
        base: The settings to start from, or None for the defaults.

    Raises:
        InputError: The file cannot be read, a key is unknown or a value is invalid.
    """
    settings = base or Settings()
    if path is not None:
        file_overrides = read_yaml(Path(path))
        try:
            settings = settings.with_overrides(file_overrides)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    return settings.with_overrides(overrides or {})
