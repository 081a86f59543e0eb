import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
import yaml
from PIL import Image
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from irl_planner import Planner, load_map, save_model, train
from irl_planner.cli.main import main
from irl_planner.config.robot import RobotSettings
from irl_planner.core.cost_field import CostField
from irl_planner.core.directions import STEP_ANGLES
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.io.maps import save_map
from irl_planner.model.default import make_default_model
from irl_planner.model.speed import SpeedModel
from irl_planner.nav2_export.masks import compute_nav2_masks
from irl_planner.pipeline.export import export_for_nav2
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world

ROBOT = RobotSettings(vx_max=1.0)


@dataclass
class PlantedGrassCost:
    """A cost source in which grass costs `ratio` times the floor.

    A positive `one_way` lowers the cost of eastward travel in the south and raises it in the north.
    """

    ratio: float
    one_way: float = 0.0
    robot_radius: float = 0.2

    def knows_site(self, grid_map):
        return False

    def compute_cost_field(self, grid_map, site=False):
        grass = grid_map.layers["grass"][..., None]
        north = np.linspace(-1, 1, len(grass))[:, None, None]
        cost = (
            60 * (1 + (self.ratio - 1) * grass) * (1 + self.one_way * north * np.cos(STEP_ANGLES))
        )
        return CostField(grid_map.grid, cost.astype(np.float32), 0.8 - 0.6 * grass[..., 0])


class StockNav2:
    """Reads an export as map_server, KeepoutFilter and Smac 2D do, without irl_planner's code."""

    def __init__(self, directory):
        self.mask, description = read_raw_mask(directory / "cost_mask.yaml")
        self.resolution = description["resolution"]
        self.origin = description["origin"][:2]
        parameters = yaml.safe_load((directory / "nav2_params.yaml").read_text())
        smac = parameters["planner_server"]["ros__parameters"]["GridBased"]
        costmap = parameters["global_costmap"]["global_costmap"]["ros__parameters"]
        self.cost_per_metre = 1 + smac["cost_travel_multiplier"] * np.round(self.mask * 2.54) / 252
        distance = ndimage.distance_transform_edt(self.mask <= 100) * self.resolution
        self.is_free = distance > costmap["inflation_layer"]["inflation_radius"]

    def to_indices(self, points):
        return tuple(((np.asarray(points) - self.origin) // self.resolution).astype(int).T[::-1])

    def plan_path(self, start, goal):
        node_indices = np.arange(self.mask.size).reshape(self.mask.shape)
        edges = []
        for step in np.argwhere(np.ones((3, 3))) - 1:
            tails = np.roll(node_indices, step, (0, 1))[self.is_free]
            weights = np.hypot(*step) * self.cost_per_metre[self.is_free]
            edges.append((weights, tails, node_indices[self.is_free]))
        weights, tails, heads = map(np.concatenate, zip(*edges, strict=True))
        graph = sparse.csr_matrix((weights, (tails, heads)), shape=(node_indices.size,) * 2)
        start_node = node_indices[self.to_indices(start)]
        nodes = [node_indices[self.to_indices(goal)]]
        predecessors = dijkstra(graph, indices=start_node, return_predecessors=True)[1]
        while nodes[-1] != start_node:
            nodes.append(predecessors[nodes[-1]])
        cells = np.column_stack(np.unravel_index(nodes[::-1], node_indices.shape))
        return (cells[:, ::-1] + 0.5) * self.resolution + self.origin


def read_raw_mask(path):
    description = yaml.safe_load(path.read_text())
    assert description["mode"] == "raw"
    assert description["origin"][2] == 0
    return np.asarray(Image.open(path.parent / description["image"]))[::-1], description


def read_node_parameters(directory):
    launch = yaml.safe_load((directory / "masks.launch.yaml").read_text())["launch"]
    return [
        {parameter["name"]: parameter["value"] for parameter in action["node"]["param"]}
        for action in launch
    ]


def read_speed_limits(directory):
    """Return the (rows, columns) speed limits [m/s] as SpeedFilter reads them."""
    nodes = read_node_parameters(directory)
    (step,) = (node["multiplier"] for node in nodes if node.get("type") == 2)
    return read_raw_mask(directory / "speed_mask.yaml")[0] * step


def make_grass_hall(yaw=0.0):
    """Return a hall with a strip of grass, 1 m wide, that a detour of about 3.5 m avoids."""
    occupancy = np.full((80, 120), 100, np.int8)
    occupancy[2:-2, 2:-2] = 0
    occupancy[0] = -1
    grass = np.zeros((80, 120), np.float32)
    grass[:60, 55:65] = 1
    return GridMap(Grid((80, 120), 0.1, (-3.0, 2.0, yaw)), occupancy, {"grass": grass})


@pytest.mark.parametrize("yaw", [0.0, 2.2])
@pytest.mark.parametrize(("ratio", "expected_detour"), [(3.0, False), (7.0, True)])
def test_mask_preserves_the_cost_ratio_that_selects_the_route(
    tmp_path, yaw, ratio, expected_detour
):
    grid_map = make_grass_hall(yaw)
    planner = Planner(PlantedGrassCost(ratio), grid_map)
    export_for_nav2(planner, ROBOT, tmp_path)
    nav2 = StockNav2(tmp_path)
    start, goal = grid_map.grid.to_world([(20, 20), (100, 20)])
    grass_indices = nav2.to_indices(grid_map.grid.to_world((60, 30)))
    assert nav2.cost_per_metre[grass_indices] == pytest.approx(ratio, 0.01)
    for path in (nav2.plan_path(start, goal), planner.cheapest(start, goal).path):
        assert (grid_map.grid.to_cells(path)[:, 1].max() > 58) == expected_detour


def test_smac_on_the_exported_mask_takes_the_learned_routes(tmp_path, capsys):
    training_world = make_world("clutter", 0)
    unseen_world = make_world("clutter", 1)
    demonstrations = Operator(training_world, None).demonstrations(10)
    model = train(demonstrations, model="linear", steps=30, site_epochs=0)
    save_model(model, tmp_path / "model")
    save_map(unseen_world.map, tmp_path / "map.yaml")
    arguments = [tmp_path / "model", "--map", tmp_path / "map.yaml", "--out", tmp_path / "out"]
    assert main(["export", *map(str, arguments)]) == 0
    assert "with the mask" in capsys.readouterr().out

    nav2 = StockNav2(tmp_path / "out")
    planner = Planner(model, unseen_world.map)
    trips = unseen_world.sample_trips(12)
    routes = [nav2.plan_path(*trip) for trip in trips]
    learned = [planner.plan(*trip).path for trip in trips]
    assert np.median(list(map(compute_modified_hausdorff, routes, learned))) < 0.25
    straight_bad_length = unseen_world.measure_bad_ground(map(np.array, trips))
    assert unseen_world.measure_bad_ground(routes) < 0.2 * straight_bad_length


def test_masks_mark_blocked_cells_unknown_and_encode_the_speed(tmp_path):
    grid_map = make_grass_hall()
    export_for_nav2(Planner(PlantedGrassCost(50.0), grid_map), ROBOT, tmp_path)
    cost = read_raw_mask(tmp_path / "cost_mask.yaml")[0]
    assert np.array_equal(cost == 255, grid_map.blocked)
    assert cost[~grid_map.blocked].max() == 98
    assert json.loads((tmp_path / "report.json").read_text())["clipped_share"] > 0.05
    assert read_speed_limits(tmp_path)[30, [20, 60]] == pytest.approx([0.8, 0.2], abs=0.005)
    nodes = read_node_parameters(tmp_path)
    topics = [node["filter_info_topic"] for node in nodes if "type" in node]
    assert all(topic in (tmp_path / "nav2_params.yaml").read_text() for topic in topics)


def test_rotated_map_is_exported_axis_aligned_with_thin_walls_closed(tmp_path):
    grid_map = make_grass_hall(0.7)
    grid_map.occupancy[:, 30] = 100
    export_for_nav2(Planner(PlantedGrassCost(2.0), grid_map), ROBOT, tmp_path)
    unrotated = load_map(tmp_path / "unrotated_map.yaml")
    assert unrotated.grid.origin[2] == 0
    assert ndimage.label(~unrotated.blocked, np.ones((3, 3)))[1] == 2
    free_centres = unrotated.grid.compute_centres()[~unrotated.blocked]
    assert not grid_map.blocked[grid_map.grid.to_indices(free_centres)].any()


def test_report_distinguishes_directional_from_isotropic_costs(tmp_path):
    isotropic = export_for_nav2(Planner(PlantedGrassCost(1.5), make_grass_hall()), ROBOT, tmp_path)
    one_way = export_for_nav2(
        Planner(PlantedGrassCost(1.5, one_way=0.6), make_grass_hall()), ROBOT, tmp_path
    )
    assert isotropic["directional_share"] < 1e-6
    assert isotropic["mask_extra_cost"] < 0.002 < isotropic["nav2_default_extra_cost"]
    assert one_way["directional_share"] > 0.5
    assert one_way["mask_extra_cost"] > 0.02


def test_map_without_a_collision_free_cell_is_rejected():
    with pytest.raises(InputError, match="no collision-free cell for a robot of radius 5"):
        compute_nav2_masks(
            Planner(PlantedGrassCost(2.0, robot_radius=5.0), make_grass_hall()), ROBOT.vx_max
        )


def test_existing_user_parameter_file_is_not_overwritten(tmp_path):
    (tmp_path / "nav2_params.yaml").write_text("weeks: of tuning")
    with pytest.raises(InputError, match="that no export wrote"):
        export_for_nav2(Planner(PlantedGrassCost(2.0), make_grass_hall()), ROBOT, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["weeks: of tuning"]


def run_export_command(directory, speed, robot_yaml=""):
    """Export a model of radius 0.2 m and constant `speed` [m/s]; return the output directory."""
    model = make_default_model(0.2)
    weights = (0.0,) * len(model.feature_spec.names)
    speed_model = SpeedModel(np.log(speed), weights, slowest=speed, fastest=speed)
    save_model(replace(model, speed=speed_model), directory / "model")
    save_map(make_grass_hall(), directory / "map.yaml")
    (directory / "robot.yaml").write_text(f"robot: {{{robot_yaml}}}")
    options = {"--map": "map.yaml", "--config": "robot.yaml", "--out": "out"}
    arguments = [f"{option}={directory / name}" for option, name in options.items()]
    assert main(["export", str(directory / "model"), *arguments]) == 0
    return directory / "out"


@pytest.mark.parametrize(
    ("speed", "robot_yaml", "max_speed"),
    [(1.0, "", 0.5), (1.0, "vx_max: 0.8", 0.8), (0.3, "", 0.5)],
)
def test_speed_mask_never_exceeds_the_maximum_speed(tmp_path, capsys, speed, robot_yaml, max_speed):
    output_directory = run_export_command(tmp_path, speed, robot_yaml)
    assert read_speed_limits(output_directory) == pytest.approx(min(speed, max_speed))
    assert f"at most {max_speed} m/s" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("robot_yaml", "reach"),
    [
        ("", 0.2),
        ("robot_radius: 0.35", 0.35),
        ("footprint: [[0.4, 0.3], [-0.4, 0.3], [-0.4, -0.3], [0.4, -0.3]]", 0.5),
    ],
)
def test_parameters_omit_the_footprint_and_inflate_beyond_it(tmp_path, capsys, robot_yaml, reach):
    text = (run_export_command(tmp_path, 0.3, robot_yaml) / "nav2_params.yaml").read_text()
    costmap = yaml.safe_load(text)["global_costmap"]["global_costmap"]["ros__parameters"]
    assert not {"robot_radius", "footprint"} & set(costmap)
    assert costmap["inflation_layer"]["inflation_radius"] == pytest.approx(reach + 0.02)
    assert f"reaches {reach} m" in text
    assert f"reaches {reach} m" in capsys.readouterr().out
