"""Input validation of `terrain_map`. perception/test_terrain_layers.py tests its results."""

import numpy as np
import pytest
from cloud_fixtures import UTM_OFFSET, sample_floor

from irl_planner.core.errors import InputError
from irl_planner.io.terrain import terrain_map


def test_cloud_without_a_valid_point_is_rejected():
    with pytest.raises(InputError, match="no finite point"):
        terrain_map(np.zeros((5, 3)))


def test_cloud_whose_map_exceeds_the_size_limit_is_rejected():
    with pytest.raises(InputError, match="map cells"):
        terrain_map(np.vstack([sample_floor(), UTM_OFFSET]))


def test_arrays_with_the_wrong_shape_are_rejected():
    with pytest.raises(InputError, match=r"points has shape \(5, 2\); expected \(N, 3\)"):
        terrain_map(np.ones((5, 2)))
    with pytest.raises(InputError, match="intensity has 4 values; expected 5"):
        terrain_map(np.ones((5, 3)), intensity=np.ones(4))
