"""The robot's footprint and kinematic limits. Names follow Nav2."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from irl_planner.config.schema import Section, declare_setting
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError

_MAX_CORNER_COUNT = 64  # of a footprint polygon
_MAX_EXTENT = 10.0  # [m] of the footprint from the robot's origin
_MIN_AREA = 1e-3  # [m²] of a footprint polygon


@dataclass(frozen=True)
class RobotSettings(Section):
    """The `robot` section. It records which settings are explicit: only those override a model."""

    SECTION_NAME = "robot"

    motion_model: str = declare_setting(
        "diff_drive", "Kinematic model", choices=("diff_drive", "omni", "ackermann")
    )
    robot_radius: float = declare_setting(
        0.2, "Radius of the circular footprint [m]", above=0, maximum=_MAX_EXTENT
    )
    footprint: str = declare_setting(
        "", "Footprint polygon as [[x, y], ...] [m]; if set, it replaces the circular footprint"
    )
    footprint_padding: float = declare_setting(
        0.02, "Clearance added around the footprint [m]", minimum=0, maximum=1
    )
    vx_max: float = declare_setting(0.5, "Maximum forward velocity [m/s]", minimum=0.01, maximum=10)
    vx_min: float = declare_setting(
        -0.35,
        "Reverse velocity limit, as a negative number [m/s]; 0 disables reversing",
        minimum=-10,
        maximum=0,
    )
    vy_max: float = declare_setting(
        0.5, "Maximum lateral velocity, for omni [m/s]", minimum=0, maximum=10
    )
    wz_max: float = declare_setting(
        1.9, "Maximum angular velocity [rad/s]", minimum=0.05, maximum=10
    )
    ax_max: float = declare_setting(3.0, "Maximum longitudinal acceleration [m/s²]", minimum=0.01)
    ax_min: float = declare_setting(
        -3.0, "Maximum deceleration, as a negative number [m/s²]", maximum=-0.01
    )
    ay_max: float = declare_setting(
        3.0, "Maximum lateral acceleration, for omni [m/s²]", minimum=0.01
    )
    az_max: float = declare_setting(3.5, "Maximum angular acceleration [rad/s²]", minimum=0.05)
    min_turning_r: float = declare_setting(
        0.5, "Minimum turning radius, for ackermann [m]", above=0, maximum=10
    )
    model_delay: float = declare_setting(
        0.1, "Latency from sending a command until the wheels respond [s]", minimum=0, maximum=2
    )
    explicit_names: frozenset[str] = field(
        default=frozenset(), compare=False, repr=False, kw_only=True
    )
    """The settings that were passed to the constructor or to `with_overrides`."""

    _argument_names: ClassVar[frozenset[str]]  # set per instance; ClassVar excludes it from fields

    def __new__(cls, *args: Any, **kwargs: Any) -> "RobotSettings":
        """Record the names of the arguments, which `__init__` cannot distinguish from defaults."""
        robot = super().__new__(cls)
        names = {setting.name for setting in fields(cls)[: len(args)]} | set(kwargs)
        # `dataclasses.replace` passes every field, so only its non-default values count.
        is_copy = "explicit_names" in kwargs
        object.__setattr__(robot, "_argument_names", frozenset(() if is_copy else names))
        return robot

    def __post_init__(self) -> None:
        if isinstance(self.footprint, list | tuple):  # a YAML list, where Nav2 expects a string
            object.__setattr__(self, "footprint", json.dumps(self.footprint, default=str))
        super().__post_init__()
        self.parse_footprint()  # validates the polygon
        non_default_names = {
            setting.name
            for setting in self._list_fields()
            if getattr(self, setting.name) != setting.default
        }
        self._set_explicit_names(self.explicit_names | self._argument_names | non_default_names)

    def with_overrides(self, overrides: Mapping[str, Any]) -> "RobotSettings":
        """Return a copy in which `overrides` are applied and explicit."""
        robot = super().with_overrides(overrides)
        robot._set_explicit_names(self.explicit_names.union(overrides))
        return robot

    def with_defaults(self, defaults: Mapping[str, Any]) -> "RobotSettings":
        """Return a copy that takes each setting that is not explicit from `defaults`, by name."""
        robot = self.with_overrides(
            {name: value for name, value in defaults.items() if name not in self.explicit_names}
        )
        robot._set_explicit_names(self.explicit_names)
        return robot

    def to_dict(self) -> dict[str, Any]:
        """Return the values of all settings by name."""
        return {name: value for name, value, _ in self.iter_settings()}

    def parse_footprint(self) -> Floats | None:
        """Parse `footprint` into (N, 2) x, y [m] in the robot's frame; None for a circular robot.

        Raises:
            InputError: `footprint` is not a simple polygon within the size limits.
        """
        if self.footprint.strip() in ("", "[]"):
            return None
        try:
            corners = np.array(json.loads(self.footprint), float)
        except (ValueError, TypeError):
            corners = np.empty(0)
        if corners.ndim != 2 or corners.shape[1] != 2 or not 3 <= len(corners) <= _MAX_CORNER_COUNT:
            raise self._make_footprint_error(
                f"3 to {_MAX_CORNER_COUNT} corners, as in [[0.3, 0.2], [-0.3, 0.2], ...]"
            )
        if not (np.abs(corners) <= _MAX_EXTENT).all():
            raise self._make_footprint_error(
                f"coordinates in metres, within {_MAX_EXTENT:g} m of the robot's origin"
            )
        next_corners = np.roll(corners, -1, axis=0)
        if _has_crossing_edges(corners, next_corners):
            raise self._make_footprint_error(
                "a polygon that does not intersect itself; list the corners in order"
            )
        area = abs(_compute_cross_product(corners, next_corners).sum()) / 2
        if area < _MIN_AREA:
            raise self._make_footprint_error(f"a polygon with an area of at least {_MIN_AREA} m²")
        return corners

    def _set_explicit_names(self, names: frozenset[str]) -> None:
        object.__setattr__(self, "explicit_names", names)

    def _make_footprint_error(self, expected: str) -> InputError:
        return InputError(f"setting 'robot.footprint' is {self.footprint}; expected {expected}")


def _compute_cross_product(first: Floats, second: Floats) -> Floats:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _has_crossing_edges(starts: Floats, ends: Floats) -> bool:
    """Return whether any two of the edges from (N, 2) `starts` to (N, 2) `ends` cross."""
    edges = (ends - starts)[:, None]
    start_sides = _compute_cross_product(edges, starts - starts[:, None])
    end_sides = _compute_cross_product(edges, ends - starts[:, None])
    straddles = start_sides * end_sides < -1e-12  # [i, j]: edge j straddles the line of edge i
    return bool((straddles & straddles.T).any())
