"""The job of `irl-planner inspect`: summarise a bag, scene, map, point cloud or model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from irl_planner.config.sources import SourceSettings
from irl_planner.core.grid_map import OCCUPIED_THRESHOLD, GridMap
from irl_planner.core.paths import compute_path_length
from irl_planner.core.progress import ProgressCallback, ignore_progress
from irl_planner.datasets.recording import Recording
from irl_planner.datasets.scenes import MAP_FILE
from irl_planner.datasets.sources import contains_sources, read_recordings
from irl_planner.io.bags.files import METADATA_FILE, is_storage_file
from irl_planner.io.clouds import CLOUD_SUFFIXES, read_cloud
from irl_planner.io.maps import MAP_SUFFIXES, load_map
from irl_planner.model.archive import is_model_file, read_arrays, read_metadata

SourceSummary = dict[str, Any]
"""JSON-serialisable values, as `inspect --json` prints them."""


def inspect_sources(
    paths: Sequence[Path],
    map_path: Path | None,
    settings: SourceSettings,
    progress: ProgressCallback = ignore_progress,
) -> SourceSummary:
    """Return a summary of `paths`, whose key "kind" names the type of their contents.

    Args:
        paths: One model, point cloud or map; or any number of bags, scenes and directories of them.
        map_path: A map for the recordings, or None to use the maps that they contain.
        settings: The settings for reading recordings and point clouds.
        progress: Called while recordings are read.
    """
    path = paths[0].expanduser()
    if len(paths) == 1 and not is_storage_file(path) and path.name != METADATA_FILE:
        if is_model_file(path):
            return _summarise_model(path)
        if path.suffix.lower() in CLOUD_SUFFIXES:
            cloud = read_cloud(path)
            grid_map = cloud.to_map(settings.terrain, str(path))
            return {"kind": "cloud", "points": len(cloud.points), **_summarise_map(grid_map)}
        if path.suffix.lower() in MAP_SUFFIXES or _is_map_directory(path):
            return {"kind": "map", **_summarise_map(load_map(path))}
    recordings = read_recordings(paths, map_path, settings, progress)
    summaries = [_summarise_recording(recording) for recording in recordings]
    return summaries[0] if len(summaries) == 1 else _combine_summaries(summaries)


def _is_map_directory(path: Path) -> bool:
    return (path / MAP_FILE).is_file() and not contains_sources(path)


def _combine_summaries(summaries: list[SourceSummary]) -> SourceSummary:
    totals = {
        key: round(sum(summary[key] for summary in summaries), 2)
        for key in ("driven_m", "demonstrations", "demonstrated_m")
    }
    dropped = [
        f"{summary['path']}: {reason}" for summary in summaries for reason in summary["dropped"]
    ]
    return {"kind": "collection", **totals, "dropped": dropped, "sources": summaries}


def _summarise_map(grid_map: GridMap) -> SourceSummary:
    grid, occupancy = grid_map.grid, grid_map.occupancy
    return {
        "width": grid.shape[1],
        "height": grid.shape[0],
        "resolution": grid.resolution,
        "origin": list(grid.origin),
        "free": int(np.count_nonzero(~grid_map.blocked)),
        "occupied": int(np.count_nonzero(occupancy >= OCCUPIED_THRESHOLD)),
        "unknown": int(np.count_nonzero(occupancy < 0)),
        "layers": list(grid_map.layers),
    }


def _summarise_recording(recording: Recording) -> SourceSummary:
    demonstrated_length = sum(compute_path_length(demo.points) for demo in recording.demonstrations)
    return {
        "kind": recording.source_type,
        "path": str(recording.path),
        "driven_m": round(recording.driven_distance, 2),
        "demonstrations": len(recording.demonstrations),
        "demonstrated_m": round(demonstrated_length, 2),
        "used": recording.used_inputs,
        **(_summarise_map(recording.map) if recording.map else {}),
        "warnings": recording.warnings,
        "dropped": recording.dropped,
    }


def _summarise_model(path: Path) -> SourceSummary:
    description = read_metadata(path)
    # Reading the arrays also detects corruption.
    value_count = sum(array.size for array in read_arrays(path).values())
    return {
        "kind": "model",
        "model": description.pop("kind", None),
        "numbers": value_count,
        **description,
    }
