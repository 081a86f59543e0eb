"""Projection of laser scans to planar rays in the map frame."""

import numpy as np
import pytest

from irl_planner.core import poses
from irl_planner.core.errors import InputError
from irl_planner.perception.messages import Scan
from irl_planner.perception.scan_rays import project_scan

SENSOR_POSE = poses.from_planar((10, 20, np.pi / 2), z=0.6)


def test_upside_down_scan_is_mirrored_and_special_ranges_follow_rep_117():
    ranges = np.array([2, np.inf, np.nan, -np.inf], np.float32)
    scan = Scan(0.0, "laser", np.arange(1, 5) * np.pi / 2, ranges, 0.1, 5.0)
    rays = project_scan(scan, np.array([1.0, 1, 0, 1, 0, 0, 0]), 0.0)
    assert np.allclose(rays.ends, [(1, -1), (-4, 1), (1.1, 1)], atol=1e-6)
    assert rays.hits.tolist() == [True, False, True]
    with pytest.raises(InputError, match="no reading"):
        project_scan(Scan(0.0, "laser", np.zeros(1), ranges[2:3], 0.1, 5.0), SENSOR_POSE, 0.0)
