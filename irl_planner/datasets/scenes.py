"""Reading and writing of scenes: directories with `map.yaml`, `tracks.csv` and maybe `layers/`."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from irl_planner.core.arrays import Floats, Ints
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.grid_map import GridMap
from irl_planner.core.limits import DEMONSTRATION_LENGTH
from irl_planner.core.paths import compute_arc_lengths, compute_path_length
from irl_planner.datasets.recording import Recording
from irl_planner.io.maps import load_map, save_map
from irl_planner.io.tables import Table, read_table, write_table

TRACKS_FILE = "tracks.csv"
MAP_FILE = "map.yaml"

_REQUIRED_COLUMNS = ("demo", "x", "y")
_OPTIONAL_COLUMNS = {"t": "times", "yaw": "yaws"}  # CSV column: attribute of `Demonstration`

# Thresholds for detecting two tracks under one label.
_MAX_SORTED_LENGTH_RATIO = 1.5  # path length in time order over path length in row order
_MIN_JUMP_DISTANCE = 1.0  # [m] between two blocks of rows
_MIN_JUMP_RATIO = 5  # that distance over the longest step within a block


def read_scene(directory: Path, grid_map: GridMap | None = None) -> Recording:
    """Read the scene in `directory`, with each track as one unsegmented demonstration.

    `grid_map`, if given, replaces the scene's map.
    """
    table = read_table(directory / TRACKS_FILE, _REQUIRED_COLUMNS, tuple(_OPTIONAL_COLUMNS))
    grid_map = grid_map or load_map(directory / MAP_FILE)
    optional_values = {
        attribute: table.columns[column]
        for column, attribute in _OPTIONAL_COLUMNS.items()
        if column in table.columns
    }
    recording = Recording(directory, "scene", used_inputs={"map": grid_map.name}, map=grid_map)
    if grid_map.layers:
        recording.used_inputs["layers"] = ", ".join(grid_map.layers)
    positions = table.get_numbers("x", "y")
    for label, unsorted_rows in _group_rows_by_label(table).items():
        rows = _sort_track_rows(table, unsorted_rows, positions, optional_values.get("times"))
        points = positions[rows]
        length = compute_path_length(points)
        DEMONSTRATION_LENGTH.check_amount(length, f"{table.path}, demo '{label}'")
        recording.segment_count += 1
        recording.driven_distance += length
        if not length:
            recording.dropped.append(f"demo '{label}' does not move: its path length is 0 m")
        elif not grid_map.grid.contains_points(points).any():
            recording.dropped.append(
                f"demo '{label}' is outside {grid_map.name}, starting at "
                f"({points[0, 0]:g}, {points[0, 1]:g}); give x and y in metres in the map frame"
            )
        else:
            name = f"{directory}#{label}"
            attributes: dict[str, Any] = {
                attribute: values[rows] for attribute, values in optional_values.items()
            }
            recording.demonstrations.append(
                Demonstration(name, name, points, grid_map, grid_map, **attributes)
            )
    return recording


def save_scene(
    directory: str | Path, grid_map: GridMap, demonstrations: Sequence[Demonstration]
) -> None:
    """Write `grid_map` and `demonstrations` to `directory` as a scene.

    Tracks are numbered from 0. The columns `t` and `yaw` are written if all tracks have them.
    """
    optional_columns = {
        column: attribute
        for column, attribute in _OPTIONAL_COLUMNS.items()
        if all(getattr(demo, attribute) is not None for demo in demonstrations)
    }
    rows = []
    for index, demo in enumerate(demonstrations):
        x, y = demo.points.T
        optional_values = [getattr(demo, attribute) for attribute in optional_columns.values()]
        rows.append((index, x, y, *optional_values))
    save_map(grid_map, Path(directory) / MAP_FILE)
    write_table(Path(directory) / TRACKS_FILE, (*_REQUIRED_COLUMNS, *optional_columns), rows)


def _group_rows_by_label(table: Table) -> dict[str, Ints]:
    """Return the row indices of each `demo` label. Nearly identical labels are an error."""
    label_indices = table.columns["demo"]
    boundaries = np.cumsum(np.bincount(label_indices))[:-1]
    row_groups = np.split(np.argsort(label_indices, kind="stable"), boundaries)
    rows_by_label: dict[str, Ints] = dict(zip(table.labels, row_groups, strict=True))
    first_spellings: dict[str, str] = {}
    for label, rows in rows_by_label.items():
        canonical = unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".")
        first_spelling = first_spellings.setdefault(canonical, label)
        if first_spelling != label:
            raise table.make_row_error(
                rows[0],
                f"demo labels '{label}' and '{first_spelling}' differ only in letter case, Unicode "
                "form or a trailing '.' or '.0'; use one spelling or rename one",
            )
    return rows_by_label


def _sort_track_rows(table: Table, rows: Ints, positions: Floats, times: Floats | None) -> Ints:
    """Return the `rows` of one label, sorted by `times` if there are any.

    Raises:
        InputError: The rows contain two separate tracks.
    """
    step_lengths = np.diff(compute_arc_lengths(positions[rows]))
    if times is not None:
        sorted_rows = rows[np.argsort(times[rows], kind="stable")]
        # Sorting two tracks by time interleaves them, which lengthens the path.
        sorted_length = compute_path_length(positions[sorted_rows])
        if sorted_length <= _MAX_SORTED_LENGTH_RATIO * step_lengths.sum():
            return sorted_rows
        is_break = np.diff(times[rows]) < 0
    else:
        is_break = np.diff(rows) > 1  # rows of other labels lie in between
        if is_break.all():
            return rows
        longest_step = step_lengths[~is_break].max()
        is_break &= step_lengths > max(_MIN_JUMP_DISTANCE, _MIN_JUMP_RATIO * longest_step)
        if not is_break.any():
            return rows
    raise table.make_row_error(
        rows[is_break.argmax() + 1],
        "this demo label was already used for another track; give each track a unique label",
    )
