"""PCD and PLY files. Reading needs Open3D, an optional dependency that is imported on first use."""

import contextlib
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np

from irl_planner.config.terrain import TerrainSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.errors import InputError
from irl_planner.core.grid_map import GridMap
from irl_planner.core.limits import CLOUD_POINTS

CLOUD_SUFFIXES = (".pcd", ".ply")
_INTENSITY_FIELDS = ("intensity", "intensities", "scalar_intensity")
_MAX_HEADER_SIZE = 1 << 16  # [bytes]


@dataclass(frozen=True, eq=False)
class PointCloud:
    """The points of one file, with their optional attributes."""

    points: Floats
    """(N, 3) float64 x, y, z [m]."""
    intensity: Floats | None = None
    """(N,) in the sensor's own scale."""
    colours: Floats | None = None
    """(N, 3) red, green, blue in 0..1."""

    def to_map(self, settings: TerrainSettings | None, name: str) -> GridMap:
        """Convert the cloud, whose z axis must point up, to a terrain map called `name`."""
        from irl_planner.io.terrain import terrain_map  # imports Numba, which is slow

        return terrain_map(
            self.points,
            intensity=self.intensity,
            colours=self.colours,
            settings=settings,
            name=name,
        )


def load_cloud_map(path: str | Path, settings: TerrainSettings | None = None) -> GridMap:
    """Return the map, with terrain layers, of the cloud at `path`, whose z axis must point up."""
    return read_cloud(path).to_map(settings, str(path))


def read_cloud(path: str | Path) -> PointCloud:
    """Read the PCD or PLY file at `path`. Raise an `InputError` if it is corrupt or truncated."""
    path = Path(path).expanduser()
    is_ascii = _check_header(path)
    open3d = import_open3d(str(path))
    # Open3D reports a corrupt file only on standard output, and returns uninitialised memory.
    with contextlib.redirect_stdout(io.StringIO()) as output:
        fields = open3d.t.io.read_point_cloud(str(path)).point
    if "failed" in output.getvalue().lower() or "positions" not in fields:
        raise InputError(
            f"{path}: is corrupt or truncated, or has no x, y, z fields; save the cloud again"
        )
    points = fields.positions.numpy()
    if is_ascii and points.dtype != float:
        # ASCII may have more digits than its declared float32; the legacy reader preserves them.
        points = np.asarray(open3d.io.read_point_cloud(str(path)).points)
    intensity_keys = [key for key in fields if key.lower() in _INTENSITY_FIELDS]
    intensity = fields[intensity_keys[0]].numpy().ravel() if intensity_keys else None
    colours = fields.colors.numpy() if "colors" in fields else None
    if colours is not None and colours.dtype.kind == "u":
        colours = colours / np.float32(np.iinfo(colours.dtype).max)
    return PointCloud(np.asarray(points, float), intensity, colours)


def save_cloud(path: Path, points: Floats) -> None:
    """Write (N, 3) `points` [m] to `path` as a binary PLY file."""
    header = (
        "ply\n"
        "format binary_little_endian 1.0\n"
        f"element vertex {len(points)}\n"
        "property double x\n"
        "property double y\n"
        "property double z\n"
        "end_header\n"
    )
    with write_atomically(path) as file:
        file.write(header.encode() + points.astype("<f8").tobytes())


def import_open3d(purpose: str) -> ModuleType:
    """Import Open3D, or raise an `InputError` that names `purpose` and says how to install it."""
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise InputError(
            f"{purpose}: needs Open3D ({error}); run pip install 'irl_planner[clouds]', "
            "and on a headless machine also apt install libusb-1.0-0 libgl1"
        ) from None
    module: ModuleType = open3d
    return module


def _check_header(path: Path) -> bool:
    """Validate the declared point count, and return whether the points are stored as ASCII."""
    try:
        with path.open("rb") as file:
            header = file.read(_MAX_HEADER_SIZE)
            count_match = re.search(rb"^(?:POINTS|element vertex)\s+(\d{1,30})", header, re.M)
            point_count = int(count_match[1]) if count_match else 0
            if not point_count:
                raise InputError(
                    f"{path}: its header declares no points; expected a PCD or PLY point cloud"
                )
            CLOUD_POINTS.check_amount(point_count, path)
            ascii_match = re.search(rb"^(DATA|format)\s+ascii", header, re.M)
            if ascii_match and ascii_match[1] == b"DATA":  # Open3D ignores missing rows in a PCD
                file.seek(ascii_match.end())
                row_counts_by_width = Counter(len(row) for row in map(bytes.split, file) if row)
                row_count = max(row_counts_by_width.values(), default=0)
                if row_count < point_count:
                    raise InputError(
                        f"{path}: has {row_count:,} complete rows, but its header declares "
                        f"{point_count:,} points; save the cloud again"
                    )
            return bool(ascii_match)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; check the path") from None
