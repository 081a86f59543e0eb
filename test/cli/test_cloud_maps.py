"""A point cloud that serves as the map is converted with the user's terrain settings."""

import numpy as np
import pytest

from irl_planner.cli.main import main
from irl_planner.config.node_settings import NodeSettings
from irl_planner.core.grid_map import UNKNOWN
from irl_planner.io.maps import load_map
from irl_planner.model.default import make_default_model
from irl_planner.model.serialization import save_model
from irl_planner.sim.scenario import make_scenario_world

KERB_HEIGHT = 0.12  # [m]; below the default max_step
KERB_POINT = (3.0, 2.0)  # x, y [m]


@pytest.fixture(autouse=True)
def write_input_files(tmp_path, monkeypatch):
    """Write a 6 x 4 m floor with a kerb at x = 3 m, and settings that make the kerb impassable."""
    monkeypatch.chdir(tmp_path)
    x, y = np.mgrid[0:6:0.04, 0:4:0.04].reshape(2, -1)
    z = np.where(np.abs(x - 3) < 0.1, KERB_HEIGHT, 0.0)
    header = ["ply", "format ascii 1.0", f"element vertex {len(x)}"]
    header += [f"property float {axis}" for axis in "xyz"]
    header.append("end_header")
    np.savetxt(
        "yard.ply", np.column_stack([x, y, z]), "%.3f", header="\n".join(header), comments=""
    )
    (tmp_path / "robot.yaml").write_text("sources: {terrain: {max_step: 0.05}}")
    save_model(make_default_model(0.2), tmp_path / "model")


def is_blocked(grid_map, point):
    return grid_map.blocked[grid_map.grid.to_indices(point)]


def test_kerb_is_traversable_with_the_default_settings():
    assert not is_blocked(load_map("yard.ply"), KERB_POINT)


@pytest.mark.parametrize(
    "command", ["plan --start 1,2 --goal 5,2", "drive --start 1,2,0 --goal 5,2,0"]
)
def test_no_path_crosses_a_step_above_max_step(command, capsys):
    assert main(f"{command} model --map yard.ply --config robot.yaml --out path.csv".split()) == 1
    assert "out of reach" in capsys.readouterr().err


def test_exported_mask_treats_a_step_above_max_step_as_an_obstacle():
    command = "export model --map yard.ply --config robot.yaml --out nav2"
    assert main(command.split()) == 0
    assert load_map("nav2/cost_mask.yaml").occupancy[20, 27:33].min() == UNKNOWN


def test_simulator_world_treats_a_step_above_max_step_as_an_obstacle():
    overrides = {"simulator.map": "yard.ply", "sources.terrain.max_step": 0.05}
    world = make_scenario_world(NodeSettings().with_overrides(overrides))
    assert is_blocked(world.map, KERB_POINT)
