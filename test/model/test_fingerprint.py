from dataclasses import replace

import numpy as np
import pytest
from map_fixtures import make_room

from irl_planner.model.fingerprint import SAME_SITE_SIMILARITY, Fingerprint

SHELVES = [(2, 1.5, 8, 2), (2, 4, 8, 4.5)]
GRASS = [(0.5, 2.5, 1.5, 3.5)]
TRAINING_MAP = make_room(boxes=SHELVES, grass=GRASS)


def is_same_site(first, second):
    layers = list(first.layers)
    first_fingerprint = Fingerprint.from_map(first, layers, 0.1)
    second_fingerprint = Fingerprint.from_map(second, layers, 0.1)
    return first_fingerprint.compute_similarity(second_fingerprint) >= SAME_SITE_SIMILARITY


def extend_map(grid_map):
    grid = replace(grid_map.grid, shape=(100, 140), origin=(-2.0, -2.0, 0.0))
    occupancy = np.pad(grid_map.occupancy, 20)
    occupancy[5:15, 10:100] = 100
    layers = {"grass": np.pad(grid_map.layers["grass"], 20)}
    return replace(grid_map, grid=grid, occupancy=occupancy, layers=layers)


@pytest.mark.parametrize(
    "updated_map",
    [
        make_room(boxes=[*SHELVES, (8.6, 2.6, 9.2, 3.2)], grass=GRASS),
        make_room(boxes=SHELVES, grass=GRASS, resolution=0.04),
        make_room(boxes=SHELVES, grass=GRASS, origin=(0.04, -0.03, 0.0)),
        extend_map(TRAINING_MAP),
    ],
    ids=["a new box", "finer cells", "a rounded origin", "extended"],
)
def test_updated_map_matches_its_site(updated_map):
    assert is_same_site(TRAINING_MAP, updated_map)


@pytest.mark.parametrize(
    "other_map",
    [
        make_room(boxes=[(2, 1, 2.5, 5), (7, 1, 7.5, 5)], grass=GRASS),
        make_room(boxes=[], grass=GRASS),
        make_room(boxes=SHELVES, grass=[(8.5, 2.5, 9.5, 3.5)]),
        make_room(boxes=SHELVES, grass=GRASS, origin=(1.0, 1.0, 0.0)),
        make_room(boxes=SHELVES, grass=GRASS, origin=(500.0, 0.0, 0.0)),
    ],
    ids=["other shelves", "no shelves", "other layer", "another frame", "far away"],
)
def test_map_of_another_site_does_not_match(other_map):
    assert not is_same_site(TRAINING_MAP, other_map)
    assert not is_same_site(other_map, TRAINING_MAP)


def test_blank_map_does_not_match_itself():
    blank = replace(make_room(), occupancy=np.zeros((60, 100), np.int8))
    assert not is_same_site(blank, blank)
