"""The result of one simulated drive."""

from dataclasses import dataclass

from irl_planner.core.arrays import Floats
from irl_planner.core.plan import Plan
from irl_planner.core.tick import StopReason
from irl_planner.sim.simulator import Collision


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The state of the navigator and the pedestrians at one tick, in the map frame."""

    track_index: int
    """Index of the tick in `DriveResult.track`."""
    plan: Plan | None
    trajectories: Floats
    """(count, points, 2) MPPI trajectories, with the selected one first."""
    obstacles: Floats
    """(N, 2) sensed static points that are not in the map."""
    pedestrians: Floats
    """(P, 3) x, y and radius [m] of the pedestrians."""


@dataclass(frozen=True, eq=False)
class DriveResult:
    """The track and the outcome of a drive to one goal."""

    track: Floats
    """(N, 6) ground truth: t [s], x, y [m], yaw [rad], vx [m/s] and wz [rad/s]."""
    arrived: bool
    """Whether the robot reached the goal without a collision."""
    reason: StopReason | None
    """The stop reason of the last tick."""
    message: str
    collisions: tuple[Collision, ...]
    plan: Plan | None
    """The initial plan."""
    snapshots: tuple[Snapshot, ...]
    outline: Floats
    """(N, 2) points [m] on the footprint's outline, in the robot's frame."""
