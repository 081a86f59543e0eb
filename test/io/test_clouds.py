"""Reading PCD and PLY files."""

import subprocess
import sys

import numpy as np
import pytest
from cloud_fixtures import UTM_OFFSET, sample_floor

from irl_planner.core.errors import InputError
from irl_planner.io.clouds import load_cloud_map, read_cloud


def write_cloud(path, rows, *, is_ascii, value_size=8, extra_fields=()):
    """Write `rows` in the format of the suffix of `path`, as floats of `value_size` bytes."""
    field_names = ["x", "y", "z", *extra_fields]
    if path.suffix == ".pcd":
        header = [
            "VERSION 0.7",
            "FIELDS " + " ".join(field_names),
            "SIZE " + " ".join(str(value_size) for _ in field_names),
            "TYPE " + " ".join("F" for _ in field_names),
            f"WIDTH {len(rows)}\nHEIGHT 1\nPOINTS {len(rows)}",
            "DATA " + ("ascii" if is_ascii else "binary"),
        ]
    else:
        value_type = "double" if value_size == 8 else "float"
        header = [
            f"ply\nformat {'ascii' if is_ascii else 'binary_little_endian'} 1.0",
            f"element vertex {len(rows)}",
            *(f"property {value_type} {name}" for name in field_names),
            "end_header",
        ]
    if is_ascii:
        body = "".join(" ".join(f"{value:.4f}" for value in row) + "\n" for row in rows).encode()
    else:
        body = rows.astype(f"<f{value_size}").tobytes()
    path.write_bytes(("\n".join(header) + "\n").encode() + body)
    return path


@pytest.mark.parametrize("suffix", [".pcd", ".ply"])
@pytest.mark.parametrize(("is_ascii", "value_size"), [(True, 4), (True, 8), (False, 8)])
def test_precision_is_preserved_and_truncation_is_rejected(tmp_path, suffix, is_ascii, value_size):
    points = sample_floor(200) + UTM_OFFSET
    path = write_cloud(tmp_path / f"site{suffix}", points, is_ascii=is_ascii, value_size=value_size)
    np.testing.assert_allclose(read_cloud(path).points, points, rtol=0, atol=1e-4)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"site{suffix}.*again"):
        read_cloud(path)


def test_intensity_field_becomes_a_layer(tmp_path):
    points = sample_floor(10_000)
    rows = np.column_stack([points, np.where(points[:, 0] > 4, 204, 51)])
    path = write_cloud(
        tmp_path / "a.ply", rows, is_ascii=False, value_size=4, extra_fields=["intensity"]
    )
    assert load_cloud_map(path).layers["intensity"][30, [20, 60]] == pytest.approx([0.2, 0.8], 0.01)


def test_missing_file_is_reported(tmp_path):
    with pytest.raises(InputError, match=r"missing\.pcd: cannot be read"):
        read_cloud(tmp_path / "missing.pcd")


@pytest.mark.parametrize(
    ("header", "expected_message"), [("", "no points"), ("POINTS 9000000000\n", "past the limit")]
)
def test_invalid_point_count_is_rejected(tmp_path, header, expected_message):
    (tmp_path / "a.pcd").write_text(header)
    with pytest.raises(InputError, match=expected_message):
        read_cloud(tmp_path / "a.pcd")


def test_open3d_is_required_only_to_read_a_cloud_file(tmp_path):
    script = (
        "import sys\n"
        "sys.modules['open3d'] = None\n"
        "from irl_planner.datasets import sources\n"
        "from irl_planner.io import clouds, terrain\n"
        "clouds.read_cloud(sys.argv[1])"
    )
    path = write_cloud(tmp_path / "a.pcd", sample_floor(3), is_ascii=True)
    process = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert "InputError" in process.stderr
    assert "pip install 'irl_planner[clouds]'" in process.stderr
