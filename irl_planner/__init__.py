"""Learn a cost from demonstrations, then plan and drive with it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irl_planner.config.settings import load_settings
    from irl_planner.core.errors import IrlPlannerError
    from irl_planner.core.motion import Rays, RobotState
    from irl_planner.datasets.sources import load_demos
    from irl_planner.io.maps import load_map
    from irl_planner.model.serialization import load_model, save_model
    from irl_planner.pipeline.driving import drive
    from irl_planner.pipeline.evaluation import evaluate
    from irl_planner.pipeline.navigator import Navigator
    from irl_planner.pipeline.training import train
    from irl_planner.planning.planner import Planner

__version__ = "0.1.0"
__all__ = [
    "IrlPlannerError",
    "Navigator",
    "Planner",
    "Rays",
    "RobotState",
    "drive",
    "evaluate",
    "load_demos",
    "load_map",
    "load_model",
    "load_settings",
    "save_model",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import `name` on first use, so that the recorder and --help load neither torch nor Numba."""
    attribute: Any
    match name:
        case "IrlPlannerError":
            from irl_planner.core.errors import IrlPlannerError as attribute
        case "Navigator":
            from irl_planner.pipeline.navigator import Navigator as attribute
        case "Planner":
            from irl_planner.planning.planner import Planner as attribute
        case "Rays":
            from irl_planner.core.motion import Rays as attribute
        case "RobotState":
            from irl_planner.core.motion import RobotState as attribute
        case "drive":
            from irl_planner.pipeline.driving import drive as attribute
        case "evaluate":
            from irl_planner.pipeline.evaluation import evaluate as attribute
        case "load_demos":
            from irl_planner.datasets.sources import load_demos as attribute
        case "load_map":
            from irl_planner.io.maps import load_map as attribute
        case "load_model":
            from irl_planner.model.serialization import load_model as attribute
        case "load_settings":
            from irl_planner.config.settings import load_settings as attribute
        case "save_model":
            from irl_planner.model.serialization import save_model as attribute
        case "train":
            from irl_planner.pipeline.training import train as attribute
        case _:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return attribute
