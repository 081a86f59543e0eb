"""Navigation goals and their results, common to the goal topic and the action servers."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from irl_planner.core.arrays import Floats
from irl_planner.core.errors import IrlPlannerError, PlanningError
from irl_planner.core.motion import RobotState
from irl_planner.core.tick import StopReason, Tick
from irl_planner.core.transforms import TransformError

_NAV2_ERROR_NAMES = {
    StopReason.STALE_POSE: "TF_ERROR",
    StopReason.STALE_SCAN: "CONTROLLER_TIMED_OUT",
    StopReason.NO_PATH: "NO_VALID_PATH",
    StopReason.NO_VALID_TRAJECTORY: "NO_VALID_CONTROL",
    StopReason.NO_PROGRESS: "FAILED_TO_MAKE_PROGRESS",
    StopReason.BLIND_REGION: "NO_VALID_CONTROL",
    StopReason.GOAL_OCCUPIED: "FAILED_TO_MAKE_PROGRESS",
    StopReason.GOAL_HEADING: "FAILED_TO_MAKE_PROGRESS",
}


class GoalStatus(Enum):
    """The terminal states of a goal, named as in `action_msgs/msg/GoalStatus`.

    The value is the first word of the planner's status on /diagnostics.
    """

    SUCCEEDED = "arrived"
    CANCELED = "cancelled"
    ABORTED = "stopped"


@dataclass(frozen=True)
class GoalResult:
    """How a goal ended."""

    status: GoalStatus
    message: str = ""
    error_name: str = "UNKNOWN"
    """For an aborted goal, the name of the error code constant in Nav2's action results."""

    @classmethod
    def from_tick(cls, tick: Tick) -> "GoalResult":
        """Return the result of a goal that is aborted because of `tick`."""
        if tick.error is not None:
            error_name = tick.error.reason.name
        else:
            error_name = _NAV2_ERROR_NAMES.get(tick.reason or StopReason.INTERNAL_ERROR, "UNKNOWN")
        return cls(GoalStatus.ABORTED, tick.message, error_name)

    @classmethod
    def from_error(cls, error: IrlPlannerError) -> "GoalResult":
        """Return the result of a goal that is rejected with `error`."""
        if isinstance(error, PlanningError):
            error_name = error.reason.name
        elif isinstance(error, TransformError):
            error_name = "TF_ERROR"
        else:
            error_name = "UNKNOWN"
        return cls(GoalStatus.ABORTED, str(error), error_name)


@dataclass(frozen=True, eq=False)
class NavigationGoal:
    """A goal pose or a path to follow, with the callbacks of the client that sent it."""

    poses: Floats
    """(N, 3) x, y [m] and yaw [rad] in the global frame: a goal pose if N is 1, else a path."""
    on_result: Callable[[GoalResult], None] = lambda result: None
    """Called once, when the goal ends."""
    on_progress: Callable[[RobotState, Tick], None] = lambda state, tick: None
    """Called after each control tick in which the robot's pose is known."""
    is_cancel_requested: Callable[[], bool] = lambda: False
