"""Tests that a correction changes one route, and preserves the other learned routes."""

from dataclasses import replace

import numpy as np
import pytest
from map_fixtures import make_demonstration, make_room

from irl_planner import Planner, train
from irl_planner.core.errors import InputError
from irl_planner.model.default import make_default_model

# Two halls in a row, each with three aisles.
MAP = make_room((24, 7.8), [(x, y, x + 6, y + 1.6) for x in (3, 15) for y in (1.6, 4.6)])
AISLE_Y = {"south": 0.9, "middle": 3.9, "north": 6.9}
WEST = ((1, 3.9), (11, 3.9))
EAST = ((13, 3.9), (23, 3.9))


def find_planned_aisle(model, endpoints):
    path = Planner(model, MAP).plan(*endpoints).path
    midpoint = path[np.abs(path[:, 0] - np.mean(endpoints, axis=0)[0]).argmin()]
    return min(AISLE_Y, key=lambda aisle_name: abs(AISLE_Y[aisle_name] - midpoint[1]))


def make_aisle_demonstration(aisle_name, endpoints):
    (start_x, _), (goal_x, _) = endpoints
    inset = 1.4 * np.sign(goal_x - start_x)
    waypoints = [
        endpoints[0],
        (start_x + inset, AISLE_Y[aisle_name]),
        (goal_x - inset, AISLE_Y[aisle_name]),
        endpoints[1],
    ]
    return make_demonstration(MAP, waypoints, f"{aisle_name} from {start_x}")


def make_takeover(model, aisle_name, endpoints, index):
    """Return a correction that starts 1 m into the plan and ends halfway along the aisle."""
    plan = Planner(model, MAP).plan(*endpoints).path
    waypoints = [
        plan[20],
        (endpoints[0][0] + 1.4, AISLE_Y[aisle_name]),
        (endpoints[0][0] + 5, AISLE_Y[aisle_name]),
    ]
    return replace(
        make_demonstration(MAP, waypoints, f"takeover {aisle_name} {index}"), abandoned=plan
    )


def correct_until_followed(model, aisle_name, endpoints, training_set):
    training_set = list(training_set)
    for index in range(3):
        training_set.append(make_takeover(model, aisle_name, endpoints, index))
        model = train(training_set, initial=model, method="eil")
        if find_planned_aisle(model, endpoints) == aisle_name:
            return model, training_set
    pytest.fail(f"three takeovers did not move the route to the {aisle_name} aisle")


def test_takeovers_supersede_the_corrected_route_and_preserve_the_others():
    training_set = [
        make_aisle_demonstration("north", WEST),
        make_aisle_demonstration("north", WEST[::-1]),
        make_aisle_demonstration("south", EAST),
    ]
    original = train(training_set, model="linear", resolution=0.2, steps=20)

    def find_aisles(model):
        return [find_planned_aisle(model, endpoints) for endpoints in (WEST, WEST[::-1], EAST)]

    assert find_aisles(original) == ["north", "north", "south"]

    model, training_set = correct_until_followed(original, "south", WEST, training_set)
    assert find_aisles(model) == ["south", "north", "south"]
    assert model.feature_cost is original.feature_cost
    assert find_planned_aisle(original, WEST) == "north"

    model, _ = correct_until_followed(model, "middle", WEST, training_set)
    assert find_aisles(model) == ["middle", "north", "south"]


def test_an_untrained_model_can_be_corrected_at_two_locations():
    model, training_set = correct_until_followed(make_default_model(0.2), "north", WEST, [])
    assert find_planned_aisle(model, EAST) == "middle"
    model, _ = correct_until_followed(model, "south", EAST, training_set)
    assert find_planned_aisle(model, WEST) == "north"


def test_an_invalid_correction_is_rejected():
    correction = make_takeover(make_default_model(0.2), "north", WEST, 0)
    with pytest.raises(InputError, match="needs the map"):
        train([replace(correction, site=None)], initial=make_default_model(0.2), method="eil")
    with pytest.raises(InputError, match="drives by a policy"):
        train([correction], initial=train([correction], method="bc", steps=1), method="eil")
    with pytest.raises(InputError, match="abandoned plan"):
        replace(correction, abandoned=np.full((2, 2), np.nan))
