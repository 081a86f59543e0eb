import json
import math
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from irl_planner import Planner, load_model, save_model, train
from irl_planner.cli.main import main
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import resample_path
from irl_planner.datasets.scenes import save_scene
from irl_planner.datasets.sources import load_demos
from irl_planner.model.baselines import Nav2Default
from irl_planner.model.default import make_default_model
from irl_planner.model.policy import Policy
from irl_planner.pipeline.evaluation import evaluate
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world
from irl_planner.visualization.plots import (
    draw_map,
    format_cost_caveat,
    make_figure,
    save_figure,
    save_plan_plot,
    set_view_limits,
)
from irl_planner.visualization.report import save_report


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A directory with the scenes `training` and `unseen`, and a `model` trained on the first."""
    directory = tmp_path_factory.mktemp("evaluation")
    for seed, name in enumerate(("training", "unseen")):
        world = make_world(seed=seed, size=(22, 9))
        save_scene(directory / name, world.map, Operator(world).demonstrations(6))
    model = train(load_demos(directory / "training"), site_epochs=0)
    save_model(model, directory / "model")
    return directory


def make_hall_with_pillar():
    occupancy = np.zeros((100, 140), np.int8)
    occupancy[60:70, 65:75] = 100
    return GridMap(Grid((100, 140), 0.1), occupancy)


def make_hall_demonstration(name, *waypoints):
    points = resample_path(np.array(waypoints, float), 0.05)
    return Demonstration(name, name, points, make_hall_with_pillar())


def test_nav2_default_cost_follows_its_documented_formula():
    field = Nav2Default(0.2, 0.1).compute_cost_field(make_hall_with_pillar())
    ratios = field.values[65, 74 + np.array([4, 6, 9]), 0] / field.values[0, 0, 0]
    expected = [1 + 2 * math.exp(-3 * (distance - 0.2)) for distance in (0.4, 0.6)]
    assert ratios == pytest.approx([*expected, 1], rel=0.01)


def test_metrics_match_the_geometry_and_report_failures():
    bent = make_hall_demonstration("bent", (3, 4.05), (7, 1.05), (11, 4.05))
    blocked = make_hall_demonstration("into the pillar", (3, 6.5), (7, 6.5))
    metrics = evaluate(make_default_model(0.2), [bent, blocked]).figures()
    shortest = metrics["planners"]["shortest"]
    assert shortest["mhd_mean_m"] == pytest.approx(1.5, abs=0.03)  # half the triangle's height
    assert shortest["clearance_m"] == pytest.approx(1.95, abs=0.03)  # from the pillar
    assert metrics["demonstrated_clearance_m"] == pytest.approx((1.05 + 0.0) / 2, abs=0.01)
    assert shortest["failed"] == metrics["planners"]["learned"]["failed"] == 1
    assert metrics["failures"][0]["demonstration"] == "into the pillar"
    assert "inside an obstacle" in metrics["failures"][0]["reason"]


def test_model_outperforms_both_baselines_on_an_unseen_scene(data_directory, capsys):
    assert (
        main(["evaluate", str(data_directory / "model"), str(data_directory / "unseen"), "--json"])
        == 0
    )
    output = capsys.readouterr()
    metrics = json.loads(output.out)
    learned = metrics["planners"].pop("learned")
    for baseline in metrics["planners"].values():
        assert learned["mhd_mean_m"] < 0.6 * baseline["mhd_mean_m"]
    assert metrics["trained_on"] == 0
    assert "not held out" not in output.err


def test_only_the_model_gives_the_demonstrated_side_a_higher_likelihood(data_directory):
    world = make_world(seed=1, size=(22, 9))
    model = load_model(data_directory / "model")
    right, left = (
        evaluate(model, Operator(world, side).demonstrations(4)).figures()["planners"]
        for side in ("right", "left")
    )
    key = "log_likelihood_per_m"
    gains = {name: right[name][key] - left[name][key] for name in right}
    assert gains["learned"] > gains["nav2_default"] + 0.5


def test_training_demonstrations_are_detected_under_another_name(data_directory, tmp_path, capsys):
    renamed = shutil.copytree(data_directory / "training", tmp_path / "renamed")
    assert main(["evaluate", str(data_directory / "model"), str(renamed)]) == 0
    assert "trained on 6 of these 6" in capsys.readouterr().err


class ParsedPage(HTMLParser):
    """Collects the tag names, URLs and text of the HTML file at `path`."""

    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.urls = []
        self.text = ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained_and_escapes_names(tmp_path):
    name = '<script>alert(1)</script> "$x^$" {{ 7 * 7 }} 廊下'
    grid_map = replace(make_hall_with_pillar(), name=f"map {name}")
    cases = (
        make_hall_demonstration(f"good {name}", (3, 4), (11, 4)),
        make_hall_demonstration(f"bad {name}", (3, 6.5), (7, 6.5)),
    )
    model = replace(
        make_default_model(0.2), metadata={"history": [{"step": 1, "training_loss": 2.0}]}
    )
    evaluation = evaluate(model, [replace(case, map=grid_map) for case in cases])
    save_report(tmp_path / "report.html", evaluation, f"title {name}")
    page = ParsedPage(tmp_path / "report.html")
    assert "script" not in page.tags
    assert all(f"{prefix} {name}" in page.text for prefix in ("map", "good", "bad", "title"))
    assert len(page.urls) == 4  # cost, plans, one worst case and the curve
    assert all(url.startswith("data:image/png") for url in page.urls)


def test_plan_plot_draws_the_plan(tmp_path):
    planner = Planner(make_default_model(0.2), make_world("tree", yaw=0.5).map)
    endpoints = planner.map.grid.to_world([(20, 40), (120, 40)])
    blue_pixel_counts = []
    for paths in ([], [planner.plan(*endpoints).path]):
        save_plan_plot(tmp_path / "plan.png", planner, paths)
        pixels = np.asarray(Image.open(tmp_path / "plan.png"), int)
        blue_pixel_counts.append(np.count_nonzero(pixels[..., 2] - pixels[..., 0] > 150))
    assert blue_pixel_counts[0] == 0
    assert blue_pixel_counts[1] > 1000


@pytest.mark.parametrize(("method", "learns_a_cost"), [("bc", False), ("r2p2", True)])
def test_report_warns_that_a_policy_does_not_follow_the_cost(tmp_path, method, learns_a_cost):
    default_model = make_default_model(0.2)
    policy = Policy(len(default_model.feature_spec.names))
    metadata = {"settings": {"method": method}}
    evaluation = evaluate(default_model, [make_hall_demonstration("straight", (3, 4), (11, 4))])
    model = replace(default_model, policy=policy, metadata=metadata)
    save_report(tmp_path / "report.html", replace(evaluation, model=model), "policy")
    text = ParsedPage(tmp_path / "report.html").text
    assert "The plans come from a policy" in text
    assert ("learns no cost" not in text) == learns_a_cost
    assert not format_cost_caveat(default_model)


def test_area_outside_the_map_is_drawn_as_unknown(tmp_path):
    grid_map = make_hall_with_pillar()
    grid_map.occupancy[:20] = -1
    figure = make_figure(grid_map.grid)
    axes = figure.add_subplot()
    draw_map(axes, grid_map)
    set_view_limits(axes, grid_map.grid.compute_corners(), 3.0)
    save_figure(figure, tmp_path / "map.png", int(figure.dpi))
    pixels = np.asarray(Image.open(tmp_path / "map.png").convert("RGB"))[::-1]
    columns, rows = axes.transData.transform([(3, 4), (3, 1), (-2, 4)]).astype(int).T
    free, unknown, outside = pixels[rows, columns].tolist()
    assert outside == unknown != free == [255, 255, 255]


def test_invalid_arguments_are_rejected_with_the_cause(data_directory, capsys):
    with pytest.raises(InputError, match="no demonstration"):
        evaluate(make_default_model(0.2), [])
    model = str(data_directory / "model")
    assert main(["evaluate", model, str(data_directory / "unseen"), "--report", model]) == 1
    assert "ends in .html" in capsys.readouterr().err


def test_report_gives_the_fraction_of_out_of_distribution_cells(tmp_path):
    ice_free_map = replace(
        make_hall_with_pillar(), layers={"ice": np.zeros((100, 140), np.float32)}
    )
    icy_map = replace(ice_free_map, layers={"ice": np.float32(np.indices((100, 140))[0] >= 80)})
    straight = make_hall_demonstration("straight", (3, 4), (11, 4))
    model = train([replace(straight, map=ice_free_map)], model="linear", steps=2, site_epochs=0)
    save_report(tmp_path / "report.html", evaluate(model, [replace(straight, map=icy_map)]), "ice")
    percentage_match = re.search(
        r"([\d.]+)% of the free space", ParsedPage(tmp_path / "report.html").text
    )
    assert float(percentage_match[1]) == pytest.approx(20, abs=2)
