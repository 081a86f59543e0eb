"""Chooses the model that training starts from: its cost model, resolution and layers."""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from irl_planner.config.settings import Settings
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import InputError
from irl_planner.core.paths import compute_path_length
from irl_planner.learners.process_group import ProcessGroup
from irl_planner.model.costs.factory import make_untrained_cost
from irl_planner.model.default import MIN_DEFAULT_RESOLUTION
from irl_planner.model.features.specification import FeatureSpec
from irl_planner.model.model import Model
from irl_planner.robots.footprint import make_footprint

_LOG = logging.getLogger(__name__)

# Lattice cells along a demonstration of median length. A finer lattice is slower, and fits the
# operator's steering noise.
_CELLS_PER_DEMONSTRATION = 60
# Largest automatic cell size [m], unless two map cells are larger. It still resolves the two halves
# of a corridor.
_COARSEST_RESOLUTION = 0.2


def make_initial_model(
    demonstrations: Sequence[Demonstration],
    settings: Settings,
    initial: Model | None,
    process_group: ProcessGroup,
) -> Model:
    """Return `initial` if it matches `demonstrations` and `settings`, else an untrained model."""
    if initial is not None:
        mismatch = describe_mismatch(initial, demonstrations, settings, process_group)
        if not mismatch:
            return initial
        _LOG.warning("training from scratch: %s", mismatch)
    resolution = settings.training.resolution or _choose_resolution(demonstrations, process_group)
    layers = _get_common_layers(demonstrations, process_group)
    robot_radius = make_footprint(settings.robot).half_width
    feature_spec = FeatureSpec.make_default(resolution, robot_radius, layers)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.training.seed)
        return Model(make_untrained_cost(settings.training.model, feature_spec))


def describe_mismatch(
    model: Model,
    demonstrations: Sequence[Demonstration],
    settings: Settings,
    process_group: ProcessGroup,
) -> str:
    """Return why `model` cannot be trained on `demonstrations` with `settings`, or "" if it can."""
    actual_and_expected = {
        "kind": (model.kind, settings.training.model),
        "robot radius": (model.robot_radius, make_footprint(settings.robot).half_width),
        "resolution": (model.resolution, settings.training.resolution or model.resolution),
        "layers": (list(model.layers), list(_get_common_layers(demonstrations, process_group))),
    }
    return "; ".join(
        f"the initial model has the {name} {actual}, not {expected}"
        for name, (actual, expected) in actual_and_expected.items()
        if actual != expected
    )


def _get_common_layers(
    demonstrations: Sequence[Demonstration], process_group: ProcessGroup
) -> tuple[str, ...]:
    """Return the sorted layer names, which must be the same on the maps of all processes."""
    local_map_names = {frozenset(demo.map.layers): demo.map.name for demo in demonstrations}
    map_names_by_layers = dict(process_group.all_gather(list(local_map_names.items())))
    all_layers = frozenset().union(*map_names_by_layers)
    for layers, map_name in map_names_by_layers.items():
        if layers != all_layers:
            raise InputError(
                f"{map_name} lacks the layer '{min(all_layers - layers)}' that other maps have; "
                "add it (an all-black image if the layer is empty) or remove it from the other maps"
            )
    return tuple(sorted(all_layers))


def _choose_resolution(
    demonstrations: Sequence[Demonstration], process_group: ProcessGroup
) -> float:
    lengths_and_resolutions = process_group.all_gather(
        [(compute_path_length(demo.points), demo.map.grid.resolution) for demo in demonstrations]
    )
    path_length, map_resolution = np.median(lengths_and_resolutions, axis=0)
    finest = max(MIN_DEFAULT_RESOLUTION, map_resolution)
    coarsest = max(_COARSEST_RESOLUTION, 2 * map_resolution)
    target = np.clip(path_length / _CELLS_PER_DEMONSTRATION, finest, coarsest)
    # An integer multiple keeps the lattice aligned with the map's cells.
    return round(float(finest * round(target / finest)), 6)
