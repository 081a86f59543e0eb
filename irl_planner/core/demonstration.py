"""A goal-directed drive of the operator: the unit of training data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.core.grid_map import GridMap


@dataclass(frozen=True, eq=False)
class Demonstration:
    """A path that the operator drove from a start to a goal, with the map at that time."""

    name: str
    """Identifier for messages and reports; unique among the demonstrations loaded together."""
    run: str
    """The drive that it was segmented from. Segments of one run are not independent samples."""
    points: Floats
    """(N, 2) x, y [m] in the frame of `map`."""
    map: GridMap
    """The map during the drive. Demonstrations on one unchanged map share this object."""
    site: GridMap | None = None
    """The static map that defines the frame, which is often `map` itself.

    None if the frame is valid only within this drive, as an odometry frame is.
    """
    times: Floats | None = None
    """(N,) non-decreasing timestamps [s]."""
    yaws: Floats | None = None
    """(N,) headings [rad] in the frame of `map`."""
    abandoned: Floats | None = None
    """(M, 2) x, y [m] of the plan that the operator took over from, if this is a correction."""
    expert_policy: Callable[[Floats, Floats], Floats] | None = None
    """An interactive expert, if any: maps (M, 2) positions and a goal to (M, 2) target points."""

    def __post_init__(self) -> None:
        if self.points.ndim != 2 or self.points.shape[1] != 2 or len(self.points) < 2:
            raise InputError(
                f"{self.name}: points has shape {self.points.shape}; expected (N, 2) with N >= 2"
            )
        for label, values in (("points", self.points), ("times", self.times), ("yaws", self.yaws)):
            if values is not None and not (
                len(values) == len(self.points) and np.isfinite(values).all()
            ):
                raise InputError(
                    f"{self.name}: {label} must be finite, with one entry for each of the "
                    f"{len(self.points)} points"
                )
        plan = self.abandoned
        if plan is not None and not (
            plan.shape[1:] == (2,) and len(plan) > 1 and np.isfinite(plan).all()
        ):
            raise InputError(
                f"{self.name}: the abandoned plan must be a finite (M, 2) array with M >= 2"
            )
        if self.times is not None and (np.diff(self.times) < 0).any():
            raise InputError(f"{self.name}: times decrease; sort the points by time")
