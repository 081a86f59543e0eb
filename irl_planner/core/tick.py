"""The result of one control tick."""

from dataclasses import dataclass
from enum import Enum

from irl_planner.core.errors import PlanningError
from irl_planner.core.motion import ZERO_VELOCITY, Velocity


class Status(Enum):
    """The navigation state. ARRIVED and FAILED persist until the next goal."""

    IDLE = "idle"
    DRIVING = "driving"
    WAITING = "waiting"
    """Stopped for a reason that may be temporary. The goal stays active."""
    ARRIVED = "arrived"
    FAILED = "failed"


class StopReason(Enum):
    """The reason for commanding zero velocity although the robot has a goal."""

    PLANNING = "planning"
    STALE_POSE = "stale pose"
    STALE_SCAN = "stale scan"
    NOT_FINITE = "not finite"
    TOO_FAST = "too fast"
    NO_PATH = "no path"
    NO_VALID_TRAJECTORY = "no valid trajectory"
    BLIND_REGION = "blind region"
    GOAL_OCCUPIED = "goal occupied"
    GOAL_HEADING = "goal heading"
    NO_PROGRESS = "no progress"
    CLOCK_JUMP = "clock jump"
    DEVICE_ERROR = "device error"
    INTERNAL_ERROR = "internal error"


@dataclass(frozen=True)
class Tick:
    """The velocity command of one control tick, with the navigation status."""

    status: Status
    command: Velocity = ZERO_VELOCITY
    """Zero unless `status` is DRIVING."""
    reason: StopReason | None = None
    """Set if `status` is WAITING or FAILED."""
    message: str = ""
    remaining: float = 0.0
    """Remaining length of the plan [m]."""
    error: PlanningError | None = None
    """The planner's error, if `reason` is NO_PATH."""
