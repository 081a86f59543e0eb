"""Training recovers planted preferences, as measured by its plans, mostly on unseen maps."""

import numpy as np
import pytest
from map_fixtures import make_demonstration, make_room

from irl_planner import Planner, load_settings, train
from irl_planner.config.planning import PlanningSettings
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import InputError
from irl_planner.core.paths import resample_path
from irl_planner.model.model import Model
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world

FAST_SETTINGS = {"resolution": 0.2, "steps": 40}

# A warehouse with a south, a middle and a north aisle; lengths in metres.
WAREHOUSE_SIZE = (12, 7.8)
SHELVES = [(3, 1.6, 9, 3.2), (3, 4.6, 9, 6.2)]
WEST_END = (1, 3.9)
EAST_END = (11, 3.9)


def make_grass_detour(random):
    """Return a demonstration that passes grass on its nearer side, on a new map."""
    x = random.uniform(4, 6)
    y = 3.5 + random.choice([-0.5, 0.5])
    grid_map = make_room((10, 7), grass=[(x - 1, y - 1.2, x + 1, y + 1.2)])
    detour_y = y + 1.6 * np.sign(3.5 - y)
    waypoints = [(1, 3.5), (x - 1.1, detour_y), (x + 1.1, detour_y), (9, 3.5)]
    direction = random.choice([1, -1])
    return make_demonstration(grid_map, waypoints[::direction], f"lawn {x}")


def make_aisle_demonstrations(y, grid_map):
    """Return one demonstration in each direction through the aisle at `y` [m]."""
    waypoints = [WEST_END, (2.4, y), (9.6, y), EAST_END]
    return [
        make_demonstration(grid_map, waypoints[::direction], f"{y} {direction}")
        for direction in (1, -1)
    ]


def find_planned_aisle(model, grid_map, **settings):
    path = Planner(model, grid_map, PlanningSettings(**settings)).plan(WEST_END, EAST_END).path
    return ["south", "middle", "north"][np.digitize(path[len(path) // 2, 1], [2.4, 5.4])]


@pytest.fixture(scope="module")
def north_aisle_model():
    demonstrations = make_aisle_demonstrations(6.9, make_room(WAREHOUSE_SIZE, SHELVES))
    return train(demonstrations, **FAST_SETTINGS)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("model_type", ["linear", "trees", "net"])
@pytest.mark.parametrize("method", ["maxent", "learch"])
def test_model_avoids_grass_on_unseen_map(method, model_type, seed):
    random = np.random.default_rng(seed)
    demonstrations = [make_grass_detour(random) for _ in range(5)]
    model = train(
        demonstrations, method=method, model=model_type, seed=seed, site_epochs=0, **FAST_SETTINGS
    )
    unseen_map = make_room((9, 11), origin=(3, -2, 0.7), grass=[(3.5, 4, 6, 6.5)])
    start, goal = unseen_map.grid.to_world([(45, 10), (45, 100)])
    path = Planner(model, unseen_map).plan(start, goal).path
    assert unseen_map.layers["grass"][unseen_map.grid.to_indices(path)].mean() < 0.02


def test_single_demonstration_is_learned_despite_small_dataset_prior():
    demonstrations = Operator(make_world("corridors", 1), "right", 1).demonstrations(1)
    model = train(demonstrations, site_epochs=0)
    world = make_world("corridors", 101)
    planner = Planner(model, world.map)
    paths = [planner.plan(start, goal).path for start, goal in world.sample_trips(12, 1)]
    assert world.compute_side_fraction(paths, "right") > 0.85


def test_site_residual_applies_to_original_and_updated_map(north_aisle_model):
    original_map = make_room(WAREHOUSE_SIZE, SHELVES)
    updated_map = make_room(WAREHOUSE_SIZE, [*SHELVES, (10.5, 0.8, 11, 1.3)], 0.05)
    assert find_planned_aisle(north_aisle_model, original_map) == "north"
    assert find_planned_aisle(north_aisle_model, updated_map) == "north"
    assert find_planned_aisle(north_aisle_model, original_map, site="off") == "middle"


def test_site_residual_is_skipped_with_a_note_on_another_map_unless_forced(north_aisle_model):
    other_map = make_room(WAREHOUSE_SIZE, [(4.5, 2.2, 7.5, 2.6), (4.5, 5.2, 7.5, 5.6)])
    planner = Planner(north_aisle_model, other_map)
    assert planner.site is None
    assert "--site on" in planner.notes[0]
    forced_planner = Planner(north_aisle_model, other_map, PlanningSettings(site="on"))
    assert np.abs(forced_planner.field.values - planner.field.values).max() > 1


def test_training_from_initial_model_updates_a_copy(north_aisle_model):
    grid_map = make_room(WAREHOUSE_SIZE, SHELVES)
    demonstrations = make_aisle_demonstrations(0.9, grid_map)
    updated_model = train(demonstrations, initial=north_aisle_model, **FAST_SETTINGS)
    assert find_planned_aisle(updated_model, grid_map) == "south"
    assert len(updated_model.sites) == 1
    assert find_planned_aisle(north_aisle_model, grid_map) == "north"


def test_obstacle_passed_on_both_sides_is_sampled_on_both_sides():
    world = make_world("tree", 0)
    centre = world.map.grid.compute_corners()[[0, 2]].mean(axis=0)
    start, goal = centre + np.array([(-5, 0), (5, 0)])
    random = np.random.default_rng(0)
    waypoints = [np.add(centre, (0, side * random.uniform(1.5, 1.8))) for side in (1, -1) * 5]
    demonstrations = [make_demonstration(world.map, [start, point, goal]) for point in waypoints]
    planner = Planner(train(demonstrations, **FAST_SETTINGS), world.map)

    def measure_offset(path):
        return path[np.argmin(abs(path[:, 0] - centre[0])), 1] - centre[1]

    samples = planner.sample(start, goal, 200)
    assert 0.2 < np.mean([measure_offset(path) > 0 for path in samples]) < 0.8
    assert 1.2 < abs(measure_offset(planner.plan(start, goal).path)) < 2.1


def test_out_of_distribution_terrain_has_higher_cost_and_novelty():
    demonstration = make_demonstration(make_room(mud=[]), [(1, 3), (9, 3)])
    model = train([demonstration], site_epochs=0, **FAST_SETTINGS)
    clean = model.compute_cost_field(make_room(mud=[]))
    muddy = model.compute_cost_field(make_room(mud=[(4, 2, 6, 4)]))
    inside, outside = zip(*muddy.grid.to_indices([(5, 3), (2, 3)]), strict=True)
    assert (muddy.novelty[inside], muddy.novelty[outside]) == (1, 0)
    assert (muddy.values[inside] > 1.2 * clean.values[inside]).all()
    np.testing.assert_allclose(muddy.values[outside], clean.values[outside], rtol=1e-5)


def test_unvisited_terrain_beside_the_tracks_has_higher_cost():
    grid_map = make_room((10, 6), grass=[(0, 0, 10, 1.6), (0, 4.4, 10, 6)])
    demonstrations = [make_demonstration(grid_map, [(1, y), (9, y)], str(y)) for y in (2.7, 3, 3.3)]
    cost_model = train(demonstrations, site_epochs=0, **FAST_SETTINGS).feature_cost
    unseen_map = make_room((12, 8), grass=[(4, 2, 8, 6)])
    field = Model(cost_model).compute_cost_field(unseen_map)  # without the novelty penalty
    grass_cost, floor_cost = field.values[field.grid.to_indices([(6, 4), (2, 4)])].mean(axis=1)
    assert grass_cost > 1.5 * floor_cost


def test_speed_model_learns_slowdown_at_doors():
    def make_door_demonstration(door_x):
        walls = [(door_x, 0, door_x + 0.4, 2.5), (door_x, 3.5, door_x + 0.4, 6)]
        points = resample_path(np.array([(1.0, 3.0), (13.0, 3.0)]), 0.05)
        speeds = np.where(abs(points[:, 0] - door_x - 0.2) < 0.6, 0.2, 0.6)
        times = np.cumsum(0.05 / speeds)
        return Demonstration("door", "door", points, make_room((14, 6), walls), times=times)

    model = train([make_door_demonstration(4), make_door_demonstration(9)], steps=0)
    field = model.compute_cost_field(make_door_demonstration(7).map)
    door_speed, free_space_speed = field.speed[field.grid.to_indices([(7.2, 3), (3, 3)])]
    assert door_speed < 0.27
    assert free_space_speed > 0.55


def test_grazing_track_is_repaired_and_infeasible_tracks_are_reported(caplog):
    grid_map = make_room(boxes=[(4, 2, 5, 3.05), (7, 0, 7.3, 6)])
    grazing = make_demonstration(grid_map, [(1, 3), (6, 3)], "grazing")
    outside = make_demonstration(grid_map, [(20, 3), (26, 3)], "outside")
    crossing = make_demonstration(grid_map, [(4, 5), (9.5, 5)], "crossing")
    model = train([grazing, outside, crossing], steps=0)
    assert model.metadata["trained_on"] == ["grazing", "crossing"]
    assert "grazing" not in caplog.text
    assert "dropped outside" in caplog.text
    assert "dropped the part of crossing" in caplog.text
    with pytest.raises(InputError, match="share a frame"):
        train([outside])


def test_polygon_robot_is_trained_with_its_planning_radius():
    footprint = "[[0.5, 0.35], [0.5, -0.35], [-0.5, -0.35], [-0.5, 0.35]]"
    settings = load_settings().with_overrides({"robot.footprint": footprint, "training.steps": 0})
    assert train([make_demonstration(make_room(), [(1, 3), (9, 3)])], settings).robot_radius == 0.35


def test_maps_with_different_layers_are_rejected():
    maps = make_room(), make_room(grass=[])
    with pytest.raises(InputError, match="lacks the layer 'grass' that other maps have"):
        train([make_demonstration(grid_map, [(1, 1), (5, 5)]) for grid_map in maps])
