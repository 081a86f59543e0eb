"""Errors that a user can fix. Each message names the file, the value and the remedy."""

from enum import Enum


class IrlPlannerError(Exception):
    """Base class of the errors that are reported as one message, without a traceback."""


class InputError(IrlPlannerError, ValueError):
    """A file, array or setting is missing, is malformed or exceeds a limit."""


class DeviceError(IrlPlannerError):
    """The requested compute device is unavailable or has failed."""


class PlanFailure(Enum):
    """The reason why planning failed, named as in Nav2's ComputePathToPose error codes."""

    START_OUTSIDE_MAP = "start outside the map"
    GOAL_OUTSIDE_MAP = "goal outside the map"
    START_OCCUPIED = "start occupied"
    GOAL_OCCUPIED = "goal occupied"
    NO_VALID_PATH = "no valid path"


class PlanningError(IrlPlannerError):
    """A planning query has no solution. `reason` classifies the failure."""

    def __init__(self, reason: PlanFailure, message: str) -> None:
        super().__init__(message)
        self.reason = reason
