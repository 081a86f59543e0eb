"""The result of reading one bag or scene."""

from dataclasses import dataclass, field
from pathlib import Path

from irl_planner.core.demonstration import Demonstration
from irl_planner.core.grid_map import GridMap


@dataclass
class Recording:
    """The demonstrations of one source, with the diagnostics that `irl-planner inspect` shows."""

    path: Path
    source_type: str
    """Either "bag" or "scene"."""
    demonstrations: list[Demonstration] = field(default_factory=list)
    segment_count: int = 0
    """Number of start-to-goal segments, including those that are unusable for training."""
    driven_distance: float = 0.0
    """Distance [m] driven in the whole source, including the dropped parts."""
    dropped: list[str] = field(default_factory=list)
    """One line, with the reason, for each part that was discarded or could not be read."""
    used_inputs: dict[str, str] = field(default_factory=dict)
    """The topics or files that were read, under the keys pose, map, scans, clouds and layers."""
    warnings: list[str] = field(default_factory=list)
    """The assumptions that the reader had to make."""
    map: GridMap | None = None
    """The map that the source itself contains."""
