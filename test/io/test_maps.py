"""Maps are read as Nav2's map_server reads them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.io.maps import load_map, save_map

GREYS = np.array([[0, 50, 100, 128, 205, 254]], np.uint8)
TRINARY_OCCUPANCY = [100, 100, -1, -1, -1, 0]  # of GREYS with DEFAULT_METADATA
DEFAULT_METADATA = {
    "image": "map.png",
    "resolution": "5e-2",
    "origin": "[-1, 2.5, 0]",
    "negate": "0",
    "occupied_thresh": "0.65",
    "free_thresh": "0.196",
}


def write_map_files(directory, pixels=GREYS, **overrides):
    """Write map.png and map.yaml and return the latter's path. An override of None omits a key."""
    Image.fromarray(pixels).save(directory / "map.png")
    metadata = DEFAULT_METADATA | overrides
    lines = [f"{key}: {value}\n" for key, value in metadata.items() if value is not None]
    (directory / "map.yaml").write_text("".join(lines))
    return directory / "map.yaml"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, TRINARY_OCCUPANCY),
        ({"free_thresh": 0.25}, [100, 100, -1, -1, 0, 0]),
        ({"negate": 1}, [0, -1, -1, -1, 100, 100]),
        ({"negate": "yes"}, [0, -1, -1, -1, 100, 100]),
        ({"mode": "Scale"}, [100, 100, 91, 67, 0, 0]),
        ({"mode": "raw", "negate": "true"}, [0, 50, 100, -1, -1, -1]),
        ({"mode": "scale", "occupied_thresh": 1, "free_thresh": 0}, [100, 80, 61, 50, 20, 0]),
    ],
)
def test_mode_thresholds_and_negate_determine_the_occupancy(tmp_path, overrides, expected):
    assert load_map(write_map_files(tmp_path, **overrides)).occupancy.tolist() == [expected]


@pytest.mark.parametrize(
    ("pixels", "overrides", "expects_warning"),
    [
        (GREYS, {"free_thresh": 0.25}, True),
        (GREYS, {}, False),
        (GREYS[:, :4], {"free_thresh": 0.25}, False),
        (GREYS, {"free_thresh": 0.25, "mode": "scale"}, False),
    ],
)
def test_unknown_space_that_loads_as_free_logs_a_warning(
    tmp_path, caplog, pixels, overrides, expects_warning
):
    load_map(write_map_files(tmp_path, pixels, **overrides))
    assert ("set free_thresh to 0.196" in caplog.text) == expects_warning


def test_colour_alpha_16_bit_and_ascii_images_are_read(tmp_path):
    for pixels in (np.dstack([GREYS] * 3), GREYS * np.uint16(257)):
        assert load_map(write_map_files(tmp_path, pixels)).occupancy.tolist() == [TRINARY_OCCUPANCY]
    alpha = np.array([[254, 255, 255, 255, 255, 0]], np.uint8)
    translucent_map = load_map(write_map_files(tmp_path, np.dstack([GREYS, alpha])))
    assert translucent_map.occupancy.tolist() == [[-1, 100, -1, -1, -1, -1]]
    (tmp_path / "ascii.pgm").write_text("P2\n# a comment\n2 1\n15\n0 15\n")
    assert load_map(write_map_files(tmp_path, image="ascii.pgm")).occupancy.tolist() == [[100, 0]]


def test_top_image_row_has_the_largest_y_in_the_map_and_its_layers(tmp_path):
    pixels = np.full((2, 3), 255, np.uint8)
    pixels[0, 0] = 0
    (tmp_path / "layers").mkdir()
    Image.fromarray(255 - pixels).save(tmp_path / "layers" / "grass.png")
    grid_map = load_map(write_map_files(tmp_path, pixels).parent)
    assert grid_map.grid.compute_centres()[grid_map.blocked][0] == pytest.approx((-0.975, 2.575))
    assert (grid_map.layers["grass"] == grid_map.blocked).all()


@given(
    arrays(np.int8, array_shapes(min_dims=2, max_dims=2), elements=st.integers(-1, 100)),
    st.booleans(),
    st.floats(0.001, 10),
    st.tuples(st.floats(-1e7, 1e7), st.floats(-1e7, 1e7), st.floats(-3, 3)),
)
def test_save_and_load_round_trip(tmp_path_factory, occupancy, is_trinary, resolution, origin):
    if is_trinary:
        occupancy = np.array([-1, 0, 100], np.int8)[occupancy % 3]
    layers = {"wet floor": (occupancy.astype(np.float32) + 1) / 255}
    original = GridMap(Grid(occupancy.shape, resolution, origin), occupancy, layers)
    path = tmp_path_factory.mktemp("map") / "site: 1.yaml"
    save_map(original, path)
    loaded = load_map(path)
    assert loaded.grid == original.grid
    assert (loaded.occupancy == occupancy).all()
    assert (loaded.layers["wet floor"] == layers["wet floor"]).all()


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"negate": None}, "has no negate"),
        ({"origin": "[0, 0]"}, r"origin is \[0, 0\]"),
        ({"origin": "[0, .nan, 0]"}, "origin has the value nan"),
        ({"resolution": "0,05"}, "resolution has the value '0,05'"),
        ({"resolution": 0}, "resolution above 0"),
        ({"mode": "binary"}, "mode is 'binary'"),
        ({"occupied_thresh": 65}, "expected 0 <= free_thresh <= occupied_thresh <= 1"),
        ({"image": "missing.pgm"}, r"missing\.pgm.*No such file"),
        ({"image": "map.yaml"}, "cannot be read as an image"),
        ({"mode": "raw\nmode: scale"}, "line 8: found duplicate key"),
        ({"origin": "[0, 0"}, "line 4"),
    ],
)
def test_invalid_metadata_error_names_the_cause(tmp_path, overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_map(write_map_files(tmp_path, **overrides))


@pytest.mark.parametrize(
    ("size", "expected_message"),
    [("9 9", "cannot be read"), ("9000 9000", "past the limit"), ("99999 99999", "past the limit")],
)
def test_truncated_or_oversized_image_is_rejected(tmp_path, size, expected_message):
    (tmp_path / "map.pgm").write_text(f"P5\n{size}\n255\nabc")
    with pytest.raises(InputError, match=expected_message):
        load_map(write_map_files(tmp_path, image="map.pgm"))


def test_layer_with_a_different_size_is_rejected(tmp_path):
    (tmp_path / "layers").mkdir()
    Image.new("L", (2, 2)).save(tmp_path / "layers" / "grass.png")
    with pytest.raises(InputError, match=r"grass\.png: is 2 x 2 pixels.*6 x 1"):
        load_map(write_map_files(tmp_path))
