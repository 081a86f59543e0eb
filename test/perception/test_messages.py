"""Conversion of ROS messages whose sequences are `array.array`, as in rclpy, to NumPy arrays."""

from array import array
from types import SimpleNamespace as Message

import numpy as np
import pytest

from irl_planner.core.errors import InputError
from irl_planner.perception.messages import to_cloud, to_grid_map, to_scan

HEADER = Message(stamp=Message(sec=3, nanosec=500_000_000), frame_id="/laser")


def make_grid_message(data, width=2, height=2):
    origin = Message(position=Message(x=1, y=2, z=0), orientation=Message(x=0, y=0, z=0, w=0))
    info = Message(width=width, height=height, resolution=np.float32(0.05), origin=origin)
    return Message(header=HEADER, info=info, data=array("b", data))


def test_scan_ranges_follow_rep_117():
    ranges = array("f", [1, 0, 0.05, np.nan, np.inf, 5, -np.inf, 2])
    limits = {"range_min": 0.1, "range_max": 5.0, "angle_increment": -np.pi / 14}
    scan = to_scan(
        Message(header=HEADER, ranges=ranges, angle_min=0.0, time_increment=0.0, **limits)
    )
    np.testing.assert_equal(scan.ranges, [1, np.nan, np.nan, np.nan, np.inf, np.inf, -np.inf, 2])
    assert scan.to_points() == pytest.approx(np.array([[1, 0, 0], [0, -2, 0]]))
    assert (scan.stamp, scan.frame) == (3.5, "laser")


def test_grid_keeps_its_geometry_and_out_of_range_values_become_unknown():
    grid_map = to_grid_map(make_grid_message([0, 100, 101, -7]), "/map")
    assert grid_map.occupancy.tolist() == [[0, 100], [-1, -1]]
    assert (grid_map.grid.resolution, grid_map.grid.origin) == (0.05, (1, 2, 0))
    with pytest.raises(InputError, match="/map: data has 3 cells for a width x height of 2 x 2"):
        to_grid_map(make_grid_message([0, 0, 0]), "/map")
    with pytest.raises(InputError, match="past the limit"):
        to_grid_map(make_grid_message([0], 10**5, 10**5), "/map")


@pytest.mark.parametrize("byte_order", "<>")
def test_organised_cloud_with_padding_and_colour_is_decoded(byte_order):
    names = ["intensity", "x", "y", "z", "rgb"]
    offsets = [0, 2, 10, 14, 18]
    formats = [byte_order + type_code for type_code in ("u2", "f8", "f4", "f4", "u4")]
    rows = np.zeros(
        (2, 3), {"names": names, "formats": formats, "offsets": offsets, "itemsize": 24}
    )
    rows[0, 0] = (7, 5400000.125, 2, 3, 0xFF0000)
    rows[0, 2] = (1, 1, 1, 1, 1)  # row padding
    rows[1, 0] = (0, np.nan, 1, 1, 0)
    rows[1, 1] = (9, 4, 5, 6, 0x0000FF)
    fields = [
        Message(name=name, offset=offset, datatype=datatype)
        for name, offset, datatype in zip(names, offsets, (4, 8, 7, 7, 7), strict=True)
    ]
    message = Message(
        header=HEADER,
        fields=fields,
        data=array("B", rows.tobytes()),
        height=2,
        width=2,
        point_step=24,
        row_step=72,
        is_bigendian=byte_order == ">",
    )
    cloud = to_cloud(message)
    assert cloud.points.tolist() == [[5400000.125, 2, 3], [4, 5, 6]]
    assert cloud.intensity.tolist() == [7, 9] and cloud.colours.tolist() == [[1, 0, 0], [0, 0, 1]]
    message.data = message.data[:50]
    with pytest.raises(InputError, match=r"/points: 50 bytes .* do not hold 2 x 2 points"):
        to_cloud(message, "/points")
