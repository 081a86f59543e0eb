"""The robot description that a model stores, and its resolution against the user's settings."""

from dataclasses import replace
from typing import TypeVar

from irl_planner.config.robot import RobotSettings
from irl_planner.config.settings import Settings
from irl_planner.core.errors import InputError
from irl_planner.model.cost_source import CostSource
from irl_planner.robots.footprint import Footprint, make_footprint

_SettingsType = TypeVar("_SettingsType", bound=Settings)

_OUTLINE_SPACING = 0.01  # [m] between the points at which footprints are compared
_OVERHANG_TOLERANCE = 1e-6  # [m]


def resolve_robot(robot: RobotSettings, model: CostSource) -> RobotSettings:
    """Return the robot description of `model`, overridden by the explicit settings of `robot`.

    A model without a description provides only its radius. An explicit `robot_radius` without an
    explicit `footprint` replaces a stored polygon. An explicitly empty `footprint` without an
    explicit `robot_radius` replaces it with its circumscribed circle.

    The result has the `explicit_names` of `robot`, so it can be resolved against another model.
    """
    stored = getattr(model, "robot", None) or RobotSettings(robot_radius=model.robot_radius)
    values = stored.to_dict()
    if "robot_radius" in robot.explicit_names:
        values["footprint"] = ""
    elif "footprint" in robot.explicit_names and robot.parse_footprint() is None:
        values["robot_radius"] = make_footprint(stored).circumscribed_radius
    return robot.with_defaults(values)


def resolve_settings(settings: _SettingsType, model: CostSource) -> _SettingsType:
    """Return `settings` with its `robot` section resolved against `model` by `resolve_robot`."""
    return replace(settings, robot=resolve_robot(settings.robot, model))


def check_footprint_coverage(active_robot: RobotSettings, model: CostSource) -> None:
    """Raise `InputError` if `model` resolves to a footprint that exceeds that of `active_robot`."""
    active = make_footprint(active_robot)
    required = make_footprint(resolve_robot(active_robot, model))
    overhang = active.compute_signed_distance(required.sample_outline(_OUTLINE_SPACING)).max()
    if overhang > _OVERHANG_TOLERANCE:
        raise InputError(
            f"the new model's footprint ({_format_footprint(required)}) extends {overhang:.2g} m "
            f"beyond the active footprint ({_format_footprint(active)}); create a new Navigator "
            "for this model, or set robot.footprint or robot.robot_radius explicitly"
        )


def _format_footprint(footprint: Footprint) -> str:
    if footprint.corners is None:
        return f"radius {footprint.circumscribed_radius:g} m"
    return f"polygon {footprint.corners.tolist()}"
