"""The result of a planning query."""

from dataclasses import dataclass

from irl_planner.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Plan:
    """A smooth, collision-free path with its cost-to-go."""

    path: Floats
    """(N, 2) x, y [m] in the map frame, from the start to the goal, which may have been moved."""
    cost_to_go: Floats
    """(N,) learned cost from each point to the end of the path."""
    notes: tuple[str, ...] = ()
    """Messages for the user, such as that the start or the goal was inside the safety margin."""
