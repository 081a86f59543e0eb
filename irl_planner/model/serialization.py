"""Conversion between a `Model` and the model file.

| key in model.json | attribute of `Model` |
|---|---|
| kind, recipe | the type of `feature_cost`, and `feature_spec` |
| sites, speed, policy, robot, metadata | the attributes of the same names |
| familiarity | `novelty_detector` |
| style | `smoother_weights` |
| line | `lateral_weights` |
| weights | a linear cost's named weights, for people to read; it is not loaded |
"""

import math
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from irl_planner.config.robot import RobotSettings
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.model.archive import (
    get_required_value,
    read_arrays,
    read_metadata,
    select_by_prefix,
    translate_read_errors,
    write_model_file,
)
from irl_planner.model.costs.factory import COST_TYPES, make_untrained_cost
from irl_planner.model.costs.feature_cost import FeatureCost
from irl_planner.model.costs.linear import Linear
from irl_planner.model.features.direction import HARMONIC_COUNT
from irl_planner.model.features.specification import FeatureSpec
from irl_planner.model.fingerprint import Fingerprint
from irl_planner.model.model import OFFSET_BASIS_SIZE, Model, SmootherWeights
from irl_planner.model.novelty import NoveltyDetector
from irl_planner.model.policy import Policy
from irl_planner.model.site import Site
from irl_planner.model.speed import SpeedModel

# Prefixes of array names in the archive.
_COST_PREFIX = "cost/"
_POLICY_PREFIX = "policy/"

_Description = dict[str, Any]
_Arrays = dict[str, NDArray[Any]]


def save_model(model: Model, path: str | Path) -> None:
    """Write `model` to the file `path`. If writing fails, an existing file stays intact."""
    cost_model = model.feature_cost
    arrays = {_COST_PREFIX + name: array for name, array in cost_model.export_arrays().items()}
    if model.policy is not None:
        for name, tensor in model.policy.state_dict().items():
            arrays[_POLICY_PREFIX + name] = tensor.numpy()
    for index, site in enumerate(model.sites):
        arrays[f"sites/{index}/table"] = site.table.numpy()
        arrays[f"sites/{index}/outlines"] = site.fingerprint.outlines
        arrays[f"sites/{index}/surveyed"] = site.fingerprint.surveyed
    description = {
        "kind": model.kind,
        "recipe": asdict(model.feature_spec),
        "sites": [
            {"name": site.name, "origin": site.fingerprint.grid.origin} for site in model.sites
        ],
        "speed": _to_optional_dict(model.speed),
        "familiarity": _to_optional_dict(model.novelty_detector),
        "policy": model.policy is not None,
        "style": _to_optional_dict(model.smoother_weights),
        "line": model.lateral_weights,
        "robot": None if model.robot is None else model.robot.to_dict(),
        "metadata": dict(model.metadata),
    }
    if type(cost_model) is Linear:  # not isinstance: `Net` is a subclass
        description["weights"] = cost_model.get_named_weights()
    write_model_file(Path(path), description, arrays)


def load_model(path: str | Path) -> Model:
    """Return the model that `save_model` or `irl-planner train` wrote to `path`.

    Raises:
        InputError: If the file is unreadable, corrupt, or of a newer format version.
    """
    path = Path(path)
    description = read_metadata(path)
    arrays = read_arrays(path)
    with translate_read_errors(path):
        feature_spec = _parse_feature_spec(description)
        feature_count = len(feature_spec.names)
        return Model(
            feature_cost=_load_feature_cost(description, arrays, feature_spec),
            sites=tuple(
                _load_site(index, entry, arrays, feature_spec)
                for index, entry in enumerate(get_required_value(description, "sites"))
            ),
            speed=_parse_speed_model(description, feature_count),
            novelty_detector=_parse_novelty_detector(description, feature_count),
            metadata=dict(get_required_value(description, "metadata")),
            policy=_load_policy(description, arrays, feature_count),
            smoother_weights=_parse_smoother_weights(description),
            lateral_weights=_parse_lateral_weights(description),
            robot=_parse_robot(description),
        )


def _to_optional_dict(component: Any) -> dict[str, Any] | None:
    return None if component is None else asdict(component)


def _parse_feature_spec(description: _Description) -> FeatureSpec:
    feature_spec = FeatureSpec(**_parse_fields(description, "recipe", FeatureSpec))
    _check_positive("recipe.resolution", feature_spec.resolution)
    _check_positive("recipe.robot_radius", feature_spec.robot_radius)
    for index, wall_range in enumerate(feature_spec.wall_ranges):
        _check_positive(f"recipe.wall_ranges[{index}]", wall_range)
    return feature_spec


def _load_feature_cost(
    description: _Description, arrays: _Arrays, feature_spec: FeatureSpec
) -> FeatureCost:
    cost_type = get_required_value(description, "kind")
    if cost_type not in COST_TYPES:
        raise ValueError(
            f"model.json: 'kind' is {cost_type!r}; expected one of {', '.join(COST_TYPES)}"
        )
    cost_model = make_untrained_cost(cost_type, feature_spec)
    cost_model.load_arrays(select_by_prefix(arrays, _COST_PREFIX))
    return cost_model


def _load_site(index: int, entry: _Description, arrays: _Arrays, feature_spec: FeatureSpec) -> Site:
    prefix = f"sites/{index}/"
    for name in ("table", "outlines", "surveyed"):
        if prefix + name not in arrays:
            raise ValueError(f"the required array '{prefix}{name}' is missing")
    origin = _parse_value(f"sites[{index}].origin", get_required_value(entry, "origin"))
    surveyed = arrays[prefix + "surveyed"]
    grid = Grid(surveyed.shape, feature_spec.resolution, origin)
    fingerprint = Fingerprint(grid, arrays[prefix + "outlines"], surveyed)
    table = torch.tensor(arrays[prefix + "table"])
    site = Site(get_required_value(entry, "name"), fingerprint, table)
    expected_shapes = {
        "table": (HARMONIC_COUNT, *site.grid.shape),
        "outlines": (1 + len(feature_spec.layers), *grid.shape),
    }
    for name, expected_shape in expected_shapes.items():
        shape = arrays[prefix + name].shape
        if shape != expected_shape:
            raise ValueError(f"array '{prefix}{name}' has shape {shape}; expected {expected_shape}")
    return site


def _parse_speed_model(description: _Description, feature_count: int) -> SpeedModel | None:
    if not get_required_value(description, "speed"):
        return None
    speed_model = SpeedModel(**_parse_fields(description, "speed", SpeedModel))
    _check_one_per_feature("speed.weights", speed_model.weights, feature_count)
    return speed_model


def _parse_novelty_detector(
    description: _Description, feature_count: int
) -> NoveltyDetector | None:
    if not get_required_value(description, "familiarity"):
        return None
    bounds = _parse_fields(description, "familiarity", NoveltyDetector)
    for name, values in bounds.items():
        _check_one_per_feature(f"familiarity.{name}", values, feature_count)
    return NoveltyDetector(**bounds)


def _load_policy(description: _Description, arrays: _Arrays, feature_count: int) -> Policy | None:
    if not description.get("policy"):
        return None
    policy = Policy(feature_count)
    policy_arrays = select_by_prefix(arrays, _POLICY_PREFIX)
    policy.load_state_dict({name: torch.tensor(array) for name, array in policy_arrays.items()})
    return policy


def _parse_smoother_weights(description: _Description) -> SmootherWeights | None:
    if not description.get("style"):
        return None
    weights = _parse_fields(description, "style", SmootherWeights)
    for name, weight in weights.items():
        _check_positive(f"style.{name}", weight)
    return SmootherWeights(**weights)


def _parse_lateral_weights(description: _Description) -> tuple[float, ...] | None:
    weights = _parse_value("line", description.get("line"))
    if weights is None:
        return None
    if not isinstance(weights, tuple):
        raise ValueError(
            f"model.json: 'line' is {weights!r}; expected a list of {OFFSET_BASIS_SIZE} weights"
        )
    if len(weights) != OFFSET_BASIS_SIZE:
        raise ValueError(
            f"model.json: 'line' has {len(weights)} weights; expected {OFFSET_BASIS_SIZE}"
        )
    for index, weight in enumerate(weights):
        if not isinstance(weight, float):
            raise ValueError(f"model.json: 'line[{index}]' is {weight!r}; expected a float")
    return weights


def _parse_robot(description: _Description) -> RobotSettings | None:
    """Return the optional 'robot'. A setting that is newer than the file has its default."""
    values = description.get("robot")
    if values is None:
        return None
    if not (isinstance(values, dict) and {"robot_radius", "footprint"} <= set(values)):
        raise ValueError(
            f"model.json: 'robot' is {values!r}; "
            "expected an object with at least the keys 'robot_radius' and 'footprint'"
        )
    try:
        return RobotSettings().with_overrides(values)
    except InputError as error:
        raise ValueError(f"model.json: {error}") from None


def _parse_fields(description: _Description, key: str, dataclass_type: type) -> dict[str, Any]:
    """Return the JSON object `description[key]` as keyword arguments for `dataclass_type`."""
    entries = get_required_value(description, key)
    expected_names = [field.name for field in fields(dataclass_type)]
    if not isinstance(entries, dict):
        raise ValueError(
            f"model.json: '{key}' is {entries!r}; expected an object with keys {expected_names}"
        )
    if set(entries) != set(expected_names):
        raise ValueError(f"model.json: '{key}' has keys {list(entries)}; expected {expected_names}")
    return {name: _parse_value(f"{key}.{name}", value) for name, value in entries.items()}


def _parse_value(key: str, value: Any) -> Any:
    """Return a JSON `value`, with a list as a tuple, after checking that its floats are finite."""
    is_list = isinstance(value, list)
    for item in value if is_list else [value]:
        if isinstance(item, float) and not math.isfinite(item):
            raise ValueError(f"model.json: '{key}' contains {item}; expected a finite number")
    return tuple(value) if is_list else value


def _check_positive(key: str, value: Any) -> None:
    if not (isinstance(value, int | float) and value > 0):
        raise ValueError(f"model.json: '{key}' is {value!r}; expected a positive number")


def _check_one_per_feature(key: str, values: tuple[float, ...], feature_count: int) -> None:
    if len(values) != feature_count:
        raise ValueError(
            f"model.json: '{key}' has {len(values)} values; "
            f"expected {feature_count}, one per feature"
        )
