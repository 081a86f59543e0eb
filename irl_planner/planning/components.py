"""Selection of a planner's cost field builder, path generator and post-processor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from irl_planner.core.arrays import Floats
from irl_planner.core.cost_field import CostField
from irl_planner.core.grid_map import GridMap
from irl_planner.model.cost_source import CostSource
from irl_planner.model.model import Model
from irl_planner.model.site import Site
from irl_planner.planning.field_builder import (
    FieldBuilder,
    FullFieldBuilder,
    IncrementalFieldBuilder,
)
from irl_planner.planning.free_space import FreeSpace, SnappedEndpoint
from irl_planner.planning.lattice_planner import LatticePlanner
from irl_planner.planning.policy_planner import PolicyPlanner
from irl_planner.planning.post_processing.lateral_correction import apply_lateral_correction


class PathGenerator(Protocol):
    """A distribution of collision-free map-frame paths: `LatticePlanner` or `PolicyPlanner`."""

    def find_typical_path(self, start: SnappedEndpoint, goal: SnappedEndpoint) -> Floats:
        """Return a smooth (N, 2) path from `start` to `goal` that represents the distribution."""

    def sample_paths(
        self, start: SnappedEndpoint, goal: SnappedEndpoint, count: int, seed: int
    ) -> list[Floats]:
        """Return `count` (N, 2) samples from the anchor of `start` to the anchor of `goal`."""

    def compute_log_likelihood(self, points: Floats) -> float:
        """Return the log-probability of the (N, 2) track `points`, given its endpoints."""


PathGeneratorFactory = Callable[[LatticePlanner], PathGenerator]
"""Binds a path generator to a lattice, which changes with the map and for narrow passages."""

PostProcessor = Callable[[Floats, CostField, FreeSpace], Floats]
"""Maps a collision-free (N, 2) map-frame path [m] to another with the same endpoints."""


@dataclass(frozen=True, eq=False)
class PlannerComponents:
    """The parts of a `Planner` that depend on the type and contents of its model."""

    field_builder: FieldBuilder
    make_path_generator: PathGeneratorFactory
    post_process_path: PostProcessor
    site: Site | None = None
    """The site whose residual is part of the cost."""
    notes: tuple[str, ...] = ()
    """Messages for the user about the selection of `site`."""


def select_components(
    model: CostSource, grid_map: GridMap, site_mode: str, device: str
) -> PlannerComponents:
    """Return the components that plan with `model`.

    Args:
        model: A learned `Model`, or any other cost source, such as a baseline.
        grid_map: The map that is matched against the model's sites.
        site_mode: The setting `planning.site`: "auto", "on" or "off".
        device: The torch device on which a learned cost is evaluated.
    """
    if not isinstance(model, Model):
        return PlannerComponents(FullFieldBuilder(model), _use_lattice_planner, _keep_path)
    site, notes = _select_site(model, grid_map, site_mode)
    return PlannerComponents(
        IncrementalFieldBuilder(model, site, device),
        _select_path_generator(model),
        _select_post_processor(model, site),
        site,
        notes,
    )


def _select_site(model: Model, grid_map: GridMap, mode: str) -> tuple[Site | None, tuple[str, ...]]:
    """Return the site whose residual applies, if any, and the notes for the user."""
    if mode == "off":
        return None, ()
    site, is_match = model.find_best_site(grid_map)
    if site is None:
        if mode == "on":
            return None, ("the model has no site residual, so site 'on' has no effect",)
        return None, ()
    if is_match or mode == "on":
        return site, (f"{grid_map.name}: applying the site residual learned on {site.name}",)
    return None, (
        f"{grid_map.name} matches no site that the model was trained on, so only the feature "
        "cost applies (--site on overrides)",
    )


def _select_path_generator(model: Model) -> PathGeneratorFactory:
    if model.policy is not None:
        return partial(PolicyPlanner, model)
    return _use_lattice_planner


def _select_post_processor(model: Model, site: Site | None) -> PostProcessor:
    if model.smoother_weights is not None:
        # Imported here because SciPy's solvers are slow to import.
        from irl_planner.planning.post_processing.smoother import smooth_path

        return partial(smooth_path, weights=model.smoother_weights)
    # A site residual already encodes the demonstrated paths, which the correction would distort.
    if model.lateral_weights is not None and site is None:
        return partial(apply_lateral_correction, weights=model.lateral_weights)
    return _keep_path


def _use_lattice_planner(lattice_planner: LatticePlanner) -> PathGenerator:
    return lattice_planner


def _keep_path(path: Floats, field: CostField, space: FreeSpace) -> Floats:
    return path
