"""Discovery of the bags and scenes at given paths, and loading of their demonstrations."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from irl_planner.config.sources import SourceSettings
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import InputError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.progress import ProgressCallback, ignore_progress
from irl_planner.datasets.recording import Recording
from irl_planner.datasets.scenes import TRACKS_FILE, read_scene
from irl_planner.io.bags.files import METADATA_FILE, Bag, find_bags, is_storage_file
from irl_planner.io.maps import load_map

_LOG = logging.getLogger(__name__)

Sources = str | Path | Iterable[str | Path]

_MAX_LISTED_REASONS = 5  # `dropped` entries that are logged per source
_SOURCE_HINT = "pass a bag, a scene or a directory that contains them"


def load_demos(
    sources: Sources,
    map: str | Path | GridMap | None = None,
    settings: SourceSettings | None = None,
    progress: ProgressCallback = ignore_progress,
    shard: tuple[int, int] = (0, 1),
) -> list[Demonstration]:
    """Load the demonstrations in bags and scenes, and log what is dropped, with the reason.

    Args:
        sources: One or more paths of bags, scenes, or directories that are searched for both.
        map: A map, or its file, that replaces the maps in the sources.
        settings: How bags are read and segmented. None selects the defaults.
        progress: Called with a label, a completed count and a total count.
        shard: The rank of this process and the number of processes. Only the demonstrations of
            that rank are returned, and there may be none.

    Raises:
        InputError: A path contains no source, no source is readable, or, with one process, the
            sources contain no usable demonstration.
    """
    recordings = read_recordings(sources, map, settings, progress, shard)
    demonstrations = [demo for recording in recordings for demo in recording.demonstrations]
    diagnostics = [line for recording in recordings for line in _format_diagnostics(recording)]
    _, world_size = shard
    if not demonstrations and world_size == 1:
        raise InputError("\n  ".join(["no usable demonstration was found:", *diagnostics]))
    for line in diagnostics:
        _LOG.warning("%s", line)
    return demonstrations


def read_recordings(
    sources: Sources,
    map: str | Path | GridMap | None = None,
    settings: SourceSettings | None = None,
    progress: ProgressCallback = ignore_progress,
    shard: tuple[int, int] = (0, 1),
) -> list[Recording]:
    """Return one `Recording` per bag or scene in `sources`. See `load_demos` for the arguments.

    An unreadable source gives a recording with the reason in `dropped`. `InputError` is raised
    only if all sources are unreadable.
    """
    settings = settings or SourceSettings()
    all_sources = _find_unique_sources(sources)
    grid_map = load_map(map, settings.terrain) if isinstance(map, str | Path) else map
    maps_by_digest: dict[str, GridMap] = {}

    def intern_map(site: GridMap) -> GridMap:
        return maps_by_digest.setdefault(site.digest, site)

    # With fewer sources than processes, every process reads all and keeps some demonstrations.
    rank, world_size = shard
    is_sharded_by_source = len(all_sources) >= world_size
    local_sources = all_sources[rank::world_size] if is_sharded_by_source else all_sources
    recordings, errors = [], []
    for index, source in enumerate(local_sources):
        try:
            if isinstance(source, Bag):
                # Imported here, so that reading scenes does not import Numba.
                from irl_planner.datasets.bags.reader import read_bag

                recordings.append(read_bag(source, grid_map, settings, progress, intern_map))
            else:
                progress("reading scenes", index, len(local_sources))
                recordings.append(read_scene(source, grid_map))
        except InputError as error:
            recordings.append(_make_failed_recording(source, error))
            errors.append(str(error))
    if len(errors) == len(all_sources):
        raise InputError("\n".join(errors))
    if is_sharded_by_source:
        return recordings
    return [
        replace(recording, demonstrations=recording.demonstrations[rank::world_size])
        for recording in recordings
    ]


def contains_sources(directory: Path) -> bool:
    """Return whether there is a bag or a scene in `directory` or below it."""
    return any(_search_directory(directory))


def _find_unique_sources(sources: Sources) -> list[Bag | Path]:
    """Return the bags and scene directories in `sources`, each once even if it is named twice."""
    paths = [sources] if isinstance(sources, str | Path) else list(sources)
    sources_by_path = {
        _resolve_source_path(source): source
        for path in paths
        for source in _find_sources(Path(path).expanduser())
    }
    if not sources_by_path:
        raise InputError(f"no source is given; {_SOURCE_HINT}")
    return list(sources_by_path.values())


def _find_sources(path: Path) -> list[Bag | Path]:
    """Return the bags and scene directories at or below `path`."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory; {_SOURCE_HINT}")
    if path.is_dir():
        if sources := list(_search_directory(path)):
            return sources
        raise InputError(
            f"{path}: holds no bag (.db3, .mcap, .bag) and no scene ({TRACKS_FILE}); {_SOURCE_HINT}"
        )
    if path.name in (TRACKS_FILE, METADATA_FILE):
        return _find_sources(path.parent)
    if not is_storage_file(path):
        raise InputError(
            f"{path}: is neither a bag (.db3, .mcap, .bag) nor a scene (a directory with "
            f"{TRACKS_FILE}); {_SOURCE_HINT}"
        )
    return [Bag(path, [path])]


def _search_directory(root: Path) -> Iterator[Bag | Path]:
    visited = set()
    for directory_name, subdirectories, file_names in os.walk(root, followlinks=True):
        directory = Path(directory_name)
        if directory.resolve() in visited:  # reached again through a symbolic link
            subdirectories.clear()
            continue
        visited.add(directory.resolve())
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        if TRACKS_FILE in file_names:
            yield directory
        yield from find_bags(directory, file_names)


def _resolve_source_path(source: Bag | Path) -> Path:
    """Return a path that identifies `source`, whether it was named by file or by directory."""
    if isinstance(source, Bag):
        return next(iter(source.files), source.path).resolve()
    return source.resolve()


def _make_failed_recording(source: Bag | Path, error: InputError) -> Recording:
    path, source_type = (source.path, "bag") if isinstance(source, Bag) else (source, "scene")
    reason = str(error).removeprefix(f"{path}: ")
    return Recording(path, source_type, dropped=[f"the entire {source_type}: {reason}"])


def _format_diagnostics(recording: Recording) -> list[str]:
    """Return log lines for the warnings and the first `dropped` entries of `recording`."""
    lines = list(recording.warnings)
    lines += [f"dropped: {reason}" for reason in recording.dropped[:_MAX_LISTED_REASONS]]
    unlisted_count = len(recording.dropped) - _MAX_LISTED_REASONS
    if unlisted_count > 0:
        lines.append(f"dropped {unlisted_count} more, which `irl-planner inspect` lists")
    return [f"{recording.path}: {line}" for line in lines]
