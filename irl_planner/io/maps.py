"""Nav2 map files, read as the current map_server reads them, and their `layers/` directory."""

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from ruamel.yaml import YAML

from irl_planner.config.terrain import TerrainSettings
from irl_planner.config.yaml_files import read_yaml
from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import FREE, OCCUPIED, UNKNOWN, GridMap
from irl_planner.core.limits import MAP_CELLS
from irl_planner.io.clouds import CLOUD_SUFFIXES, load_cloud_map

_LOG = logging.getLogger(__name__)

_IMAGE_SUFFIXES = (".png", ".pgm")
MAP_SUFFIXES = (".yaml", ".yml", *_IMAGE_SUFFIXES)
LAYER_DIRECTORY = "layers"

_REQUIRED_KEYS = ("image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh")
_MODES = ("trinary", "scale", "raw")
_BOOLEAN_WORDS = {"true": 1, "yes": 1, "on": 1, "y": 1, "false": 0, "no": 0, "off": 0, "n": 0}
# The grey levels that map_saver writes, and thresholds with which every map_server restores them.
_TRINARY_GREYS = {FREE: 254, OCCUPIED: 0, UNKNOWN: 205}
_OCCUPIED_THRESH = 0.65
_FREE_THRESH = 0.196


def load_map(path: str | Path, terrain: TerrainSettings | None = None) -> GridMap:
    """Load a map with its layers.

    Args:
        path: A Nav2 map's YAML file, a directory that contains `map.yaml`, or a PCD or PLY file.
        terrain: How a point cloud is converted to a map, or None for the defaults.

    Raises:
        InputError: A file is missing, is malformed or exceeds a size limit.
    """
    path = _resolve_map_path(path)
    if path.suffix.lower() in CLOUD_SUFFIXES:
        return load_cloud_map(path, terrain)
    if path.suffix.lower() in _IMAGE_SUFFIXES:
        raise InputError(f"{path}: is an image; pass the map's YAML file, which gives its scale")
    metadata = read_yaml(path)
    if missing_keys := [key for key in _REQUIRED_KEYS if metadata.get(key) in (None, "")]:
        raise InputError(
            f"{path}: has no {', '.join(missing_keys)}; a map needs {', '.join(_REQUIRED_KEYS)}"
        )
    origin = metadata["origin"]
    if not isinstance(origin, list) or len(origin) != 3:
        raise InputError(f"{path}: origin is {origin!r:.60}; expected [x, y, yaw]")
    x, y, yaw = (_parse_number(value, "origin", path) for value in origin)
    if yaw:
        _LOG.warning("%s: the origin's yaw of %g is applied here, but Nav2 ignores it", path, yaw)
    resolution = _parse_number(metadata["resolution"], "resolution", path)
    mode = _parse_mode(metadata, path)
    occupancy_table = _make_occupancy_table(metadata, mode, path)

    greys, is_opaque = _read_image(path.parent / str(metadata["image"]))
    occupancy = occupancy_table[greys]
    if is_opaque is not None and mode != "raw":
        occupancy[~is_opaque] = UNKNOWN
    unknown_grey = _TRINARY_GREYS[UNKNOWN]
    is_unknown_read_as_free = mode == "trinary" and occupancy_table[unknown_grey] == FREE
    if is_unknown_read_as_free and (occupancy[greys == unknown_grey] == FREE).any():
        _LOG.warning(
            "%s: its free_thresh makes unknown space (grey %d) free, as it does in Nav2, so plans "
            "may cross it; set free_thresh to %g to prevent that",
            path,
            unknown_grey,
            _FREE_THRESH,
        )
    grid = Grid((greys.shape[0], greys.shape[1]), resolution, (x, y, yaw))
    return GridMap(grid, occupancy, _read_layers(path.parent / LAYER_DIRECTORY, grid), str(path))


def list_map_files(path: Path) -> list[Path]:
    """Return every file that `load_map` reads for `path`."""
    path = _resolve_map_path(path)
    if path.suffix.lower() in (*CLOUD_SUFFIXES, *_IMAGE_SUFFIXES):
        return [path]
    image_path = path.parent / str(read_yaml(path).get("image"))
    return [path, image_path, *(path.parent / LAYER_DIRECTORY).glob("*")]


def save_map(grid_map: GridMap, path: str | Path, *, raw: bool = False) -> None:
    """Write `grid_map` as the YAML file `path`, a PGM with the same stem, and 8-bit layer images.

    The mode is raw if `raw` is set or the occupancy has intermediate values, and else trinary.
    """
    path = Path(path)
    image_path = path.with_suffix(".pgm")
    is_raw = raw or not np.isin(grid_map.occupancy, list(_TRINARY_GREYS)).all()
    grey_table = np.arange(256, dtype=np.uint8)  # indexed by occupancy, so UNKNOWN selects the last
    if not is_raw:
        grey_table[list(_TRINARY_GREYS)] = list(_TRINARY_GREYS.values())
    for name, layer in grid_map.layers.items():
        if Path(name).name != name:
            raise InputError(f"{grid_map.name}: layer '{name}' is not a valid file name; rename it")
        _write_image(np.rint(layer.clip(0, 1) * 255), path.parent / LAYER_DIRECTORY / f"{name}.png")
    _write_image(grey_table[grid_map.occupancy], image_path)
    metadata = {
        "image": image_path.name,
        "mode": "raw" if is_raw else "trinary",
        "resolution": float(grid_map.grid.resolution),
        "origin": [float(value) for value in grid_map.grid.origin],
        "negate": 0,
        "occupied_thresh": _OCCUPIED_THRESH,
        "free_thresh": _FREE_THRESH,
    }
    with write_atomically(path) as file:
        YAML(typ="safe", pure=True).dump(metadata, file)


def _resolve_map_path(path: str | Path) -> Path:
    path = Path(path).expanduser()
    return path / "map.yaml" if path.is_dir() else path


def _parse_number(value: Any, key: str, path: Path) -> float:
    try:
        if not isinstance(value, bool) and math.isfinite(float(value)):
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{path}: {key} has the value {value!r:.40}; expected a finite number, such as 0.05"
    )


def _parse_mode(metadata: dict[str, Any], path: Path) -> str:
    mode = str(metadata.get("mode", "trinary")).lower()
    if mode not in _MODES:
        raise InputError(f"{path}: mode is '{mode}'; expected one of {', '.join(_MODES)}")
    return mode


def _make_occupancy_table(metadata: dict[str, Any], mode: str, path: Path) -> Ints:
    """Return the (256,) int8 lookup table from grey level to occupancy."""
    levels = np.arange(256)
    if mode == "raw":
        return np.where(levels <= OCCUPIED, levels, UNKNOWN).astype(np.int8)
    negate = metadata["negate"]
    negate = _parse_number(_BOOLEAN_WORDS.get(str(negate).lower(), negate), "negate", path)
    occupied_thresh, free_thresh = (
        np.float32(_parse_number(metadata[key], key, path))
        for key in ("occupied_thresh", "free_thresh")
    )
    if not 0 <= free_thresh <= occupied_thresh <= 1:
        raise InputError(
            f"{path}: free_thresh is {free_thresh:g} and occupied_thresh is {occupied_thresh:g}; "
            "expected 0 <= free_thresh <= occupied_thresh <= 1"
        )
    brightness = levels.astype(np.float32) / np.float32(255)
    probability = brightness if negate else 1 - brightness
    threshold_range = max(float(occupied_thresh - free_thresh), 1e-9)
    scaled = np.floor(100 * (probability - free_thresh) / threshold_range + 0.5)
    return np.select(
        [probability >= occupied_thresh, probability <= free_thresh],
        [OCCUPIED, FREE],
        default=scaled if mode == "scale" else UNKNOWN,
    ).astype(np.int8)


def _read_image(path: Path) -> tuple[Ints, Bools | None]:
    """Return 8-bit grey levels with row 0 at the bottom, and the opaque mask if there is alpha."""
    try:
        with Image.open(path) as image:
            MAP_CELLS.check_amount(image.width * image.height, path)
            if image.mode.startswith("I"):  # Pillow would clip 16-bit values, not scale them
                return np.rint(np.asarray(image)[::-1] / 257).clip(0, 255).astype(np.uint8), None
            if image.mode.endswith("A") or "transparency" in image.info:
                pixels = np.asarray(image.convert("RGBA").convert("LA"))[::-1]
                return pixels[..., 0], pixels[..., 1] == 255
            return np.asarray(image.convert("L"))[::-1], None
    except InputError:  # a ValueError, which the last clause must not reword
        raise
    except Image.DecompressionBombError:
        raise InputError(
            f"{path}: is past the limit of {MAP_CELLS.maximum:,} {MAP_CELLS.unit}; "
            f"{MAP_CELLS.remedy}"
        ) from None
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{path}: cannot be read as an image ({cause}); expected a complete PGM or PNG file"
        ) from None


def _read_layers(directory: Path, grid: Grid) -> dict[str, Floats]:
    """Return the images in `directory` by stem, scaled to 0..1. Transparent pixels are 0."""
    layers = {}
    for path in sorted(directory.glob("[!.]*")):
        if path.suffix.lower() not in _IMAGE_SUFFIXES:
            continue
        greys, is_opaque = _read_image(path)
        if greys.shape != grid.shape:
            raise InputError(
                f"{path}: is {greys.shape[1]} x {greys.shape[0]} pixels; "
                f"expected the map's size, {grid.shape[1]} x {grid.shape[0]}"
            )
        if is_opaque is not None:
            greys = np.where(is_opaque, greys, 0)
        layers[path.stem] = greys.astype(np.float32) / np.float32(255)
    return layers


def _write_image(greys: Ints | Floats, path: Path) -> None:
    with write_atomically(path) as file:
        image = Image.fromarray(greys[::-1].astype(np.uint8))
        image.save(file, "PNG" if path.suffix == ".png" else "PPM")
