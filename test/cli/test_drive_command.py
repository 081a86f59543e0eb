"""End-to-end tests of `irl-planner drive`."""

import numpy as np
import pytest
from PIL import Image
from room_fixtures import make_door_walls, make_walled_map

from irl_planner.cli.main import main
from irl_planner.io.maps import save_map
from irl_planner.model.default import make_default_model
from irl_planner.model.serialization import save_model

MAP_ORIGIN = (-4.0, 0.0, 0.0)  # x, y [m] and yaw [rad]
BASE_COMMAND = "drive model --map map.yaml --start -2,2,0 --goal 1,2.5,-1.5 --out track.csv"


@pytest.fixture(autouse=True)
def write_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_map(make_walled_map(*make_door_walls(0.9), origin=MAP_ORIGIN), tmp_path / "map.yaml")
    save_model(make_default_model(0.2), tmp_path / "model")


def run_drive(flags):
    return main(f"{BASE_COMMAND} {flags}".split())


def test_drive_writes_the_track_and_an_animation(tmp_path):
    assert run_drive("--animation drive.gif") == 0
    track = np.genfromtxt(tmp_path / "track.csv", delimiter=",", names=True)
    assert track.dtype.names == ("t", "x", "y", "yaw", "v", "w")
    assert tuple(track[0]) == (0, -2, 2, 0, 0, 0)
    assert tuple(track[-1])[1:] == pytest.approx((1, 2.5, -1.5, 0, 0), abs=0.25)
    with Image.open(tmp_path / "drive.gif") as animation:
        assert animation.n_frames > 20


def test_drive_blocked_by_a_closed_door_fails_and_writes_the_track(tmp_path, capsys):
    save_map(make_walled_map((3.4, 0, 3.6, 4), origin=MAP_ORIGIN), tmp_path / "world.yaml")
    assert run_drive("--world world.yaml") == 1
    assert "obstacles leave no way" in capsys.readouterr().err
    assert (tmp_path / "track.csv").exists()


@pytest.mark.parametrize(
    ("flags", "config", "expected_message"),
    [
        ("--start -0.5,1,0", "", "start (-0.5, 1) is inside an obstacle"),
        ("--start 9,1,0", "", "(9, 1, 0) is off the map"),
        ("--goal 1,20,0", "", "goal (1, 20) is outside"),
        ("--robot-radius 0.5", "", "out of reach"),
        ("--out map.yaml", "", "output map.yaml is also an input"),
        ("", "robot: {ax_min: 0.5}", "'robot.ax_min' is 0.5"),
        ("", "robot: {footprint: [[0, 0], [1, 0], [2, 0]]}", "[[0, 0], [1, 0], [2, 0]]"),
    ],
)
def test_invalid_input_is_reported_and_writes_no_track(
    tmp_path, capsys, flags, config, expected_message
):
    (tmp_path / "robot.yaml").write_text(f"device: cpu\n{config}")
    assert run_drive(f"{flags} --config robot.yaml") == 1
    assert expected_message in capsys.readouterr().err
    assert not (tmp_path / "track.csv").exists()
