"""A model's robot description, from training to driving, export and model reloading."""

import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from map_fixtures import make_demonstration
from room_fixtures import assert_arrived, make_settings, make_walled_map

from irl_planner import Navigator, drive, load_model, load_settings, save_model, train
from irl_planner.cli.main import main
from irl_planner.config.node_settings import NodeSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.core.errors import InputError
from irl_planner.io.maps import save_map
from irl_planner.model.default import make_default_model
from irl_planner.navigation.live_map import LiveMap
from irl_planner.online.model_reloader import ModelReloader
from irl_planner.online.workspace import Workspace

CART_CORNERS = [[0.9, 0.25], [-0.2, 0.25], [-0.2, -0.25], [0.9, -0.25]]
CART = RobotSettings(footprint=json.dumps(CART_CORNERS), vx_max=0.3)
MAP = make_walled_map()
DEMONSTRATION = make_demonstration(MAP, [(1, 2), (5, 2)])
SHORT_TRAINING = {"model": "linear", "steps": 2, "site_epochs": 1}
RELOAD_TIMEOUT = 120.0  # [s]


@pytest.fixture(scope="module")
def cart_model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("cart") / "model"
    save_model(train([DEMONSTRATION], make_settings(**CART.to_dict()), **SHORT_TRAINING), path)
    return path


@pytest.fixture
def cart_model(cart_model_path):
    return load_model(cart_model_path)


def test_cart_is_driven_with_its_polygon_and_speed_limit(cart_model, tmp_path):
    (tmp_path / "settings.yaml").write_text("device: cpu\nrobot: {wz_max: 1.0}")
    settings = load_settings(tmp_path / "settings.yaml")
    assert cart_model.robot == CART
    assert Navigator(cart_model, MAP, settings).footprint.corners.tolist() == CART_CORNERS
    result = drive(cart_model, MAP, (1, 2, 0), (3, 2, 0), settings)
    assert_arrived(result, (3, 2, 0))
    assert np.ptp(result.outline, axis=0) == pytest.approx((1.1, 0.5))
    assert result.track[:, 4].max() < 0.35


def test_explicit_radius_replaces_the_stored_polygon(cart_model):
    navigator = Navigator(cart_model, MAP, make_settings(robot_radius=0.2))
    assert navigator.resolved_settings.robot == RobotSettings(vx_max=0.3)
    assert navigator.footprint.corners is None


def test_model_without_a_description_is_driven_with_its_radius():
    assert load_model(Path(__file__).parents[1] / "model/release_0_1/model").robot is None
    navigator = Navigator(make_default_model(0.45), MAP, make_settings())
    assert navigator.footprint.circumscribed_radius == 0.45


@pytest.mark.parametrize("settings", [None, make_settings()])
def test_warm_start_keeps_the_description(cart_model, settings, caplog):
    model = train([DEMONSTRATION], settings, initial=cart_model, **SHORT_TRAINING)
    assert model.robot == CART and "from scratch" not in caplog.text


def test_correction_keeps_the_description(cart_model):
    correction = make_demonstration(MAP, [(1, 2), (3, 3), (5, 2)], "correction")
    correction = replace(correction, abandoned=DEMONSTRATION.points)
    model = train([correction], initial=cart_model, method="eil", **SHORT_TRAINING)
    assert model.metadata["corrections"] and model.robot == CART


def test_set_model_rejects_a_larger_footprint_unless_it_is_overridden(cart_model):
    disc_model = make_default_model(0.2)
    navigator = Navigator(disc_model, MAP, make_settings())
    future = navigator.set_model(cart_model)
    with pytest.raises(InputError, match=r"polygon .* beyond the active footprint \(radius 0.2 m"):
        future.result()
    assert navigator.planner.model is disc_model

    navigator = Navigator(disc_model, MAP, make_settings(robot_radius=0.2))
    navigator.set_model(cart_model).result()
    assert navigator.planner.model is cart_model


@pytest.mark.parametrize(("flags", "expected_radius"), [([], 0.934), (["--robot-radius=0.2"], 0.2)])
def test_export_command_uses_the_description(cart_model_path, tmp_path, flags, expected_radius):
    save_map(MAP, tmp_path / "map.yaml")
    paths = [str(cart_model_path), f"--map={tmp_path}/map.yaml", f"--out={tmp_path}/out"]
    assert main(["export", *paths, *flags]) == 0
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert report["robot_reach_m"] == pytest.approx(expected_radius, abs=1e-3)
    assert report["top_speed_m_s"] == 0.3


@pytest.mark.parametrize(("flags", "should_arrive"), [([], False), (["--robot-radius=0.2"], True)])
def test_drive_command_uses_the_description(cart_model_path, tmp_path, flags, should_arrive):
    # At the start, only the polygon overlaps the wall.
    save_map(make_walled_map((2.6, 0, 3, 4)), tmp_path / "map.yaml")
    paths = [str(cart_model_path), f"--map={tmp_path}/map.yaml", f"--out={tmp_path}/track.csv"]
    status = main(["drive", *paths, "--start=2,2,0", "--goal=1.5,2,0", "--device=cpu", *flags])
    assert (status == 0) == should_arrive


def test_reloader_rebuilds_the_navigator_only_if_the_robot_changes(cart_model, tmp_path):
    settings = NodeSettings(device="cpu", directory=str(tmp_path))
    live_map = LiveMap(settings)
    live_map.set_map(MAP)
    reloader = ModelReloader(settings, live_map)
    model_path = Workspace(tmp_path).current_model

    def wait_for_reload():
        load_count, deadline = reloader.load_count, time.monotonic() + RELOAD_TIMEOUT
        while reloader.load_count == load_count:
            assert not reloader.error_message and time.monotonic() < deadline
            reloader.reload_if_changed()
            time.sleep(0.01)
        return reloader.navigator

    assert wait_for_reload().footprint.corners is None
    save_model(cart_model, model_path)
    cart_navigator = wait_for_reload()
    assert cart_navigator.resolved_settings.robot == CART
    model_path.unlink()
    assert wait_for_reload() is cart_navigator
