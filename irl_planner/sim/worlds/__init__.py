"""Seeded, procedurally generated worlds for training and testing."""

from collections.abc import Callable

from irl_planner.core.errors import InputError
from irl_planner.sim.worlds.canvas import Canvas
from irl_planner.sim.worlds.corridors import build_corridor_world
from irl_planner.sim.worlds.halls import build_clutter_world, build_tree_world
from irl_planner.sim.worlds.outdoors import build_terrain_world
from irl_planner.sim.worlds.world import Box, World

__all__ = ["Box", "World", "make_world"]

# The builder and the default size [m] of each type of world.
_WORLD_TYPES: dict[str, tuple[Callable[[Canvas], World], tuple[float, float]]] = {
    "corridors": (build_corridor_world, (33.0, 25.0)),
    "clutter": (build_clutter_world, (20.0, 15.0)),
    "terrain": (build_terrain_world, (24.0, 18.0)),
    "tree": (build_tree_world, (14.0, 8.0)),
}


def make_world(
    kind: str = "corridors",
    seed: int = 0,
    *,
    size: tuple[float, float] | None = None,
    resolution: float = 0.1,
    yaw: float = 0.0,
    skew: float = 0.0,
) -> World:
    """Generate a world. Its layout depends only on `kind`, `seed` and `size`.

    Args:
        kind: "corridors", "clutter", "terrain" or "tree".
        seed: Seed of the layout.
        size: Extent [m] of the layout along its x and y axes. The default depends on `kind`.
        resolution: Cell size [m] of the map.
        yaw: Rotation [rad] of the map's origin, and therefore of the raster.
        skew: Rotation [rad] of the layout within the raster, which misaligns walls and cells.
    """
    if kind not in _WORLD_TYPES:
        raise InputError(f"unknown world '{kind}'; choose one of {', '.join(_WORLD_TYPES)}")
    build_world, default_size = _WORLD_TYPES[kind]
    return build_world(Canvas(f"{kind}-{seed}", seed, size or default_size, resolution, yaw, skew))
