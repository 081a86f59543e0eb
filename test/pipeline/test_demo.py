"""Preferences learned from ten simulated drives, measured on the geometry of unseen worlds."""

import numpy as np

from irl_planner import Planner, load_demos, load_model, train
from irl_planner.cli.main import main
from irl_planner.model.baselines import ShortestPath
from irl_planner.pipeline import demo
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world

WORLD_VARIANTS = ({}, {"yaw": 2.0}, {"skew": 0.6})


def run_demo_command(output_directory, *arguments):
    return main(["demo", "--out", str(output_directory), *arguments])


def plan_both_directions(make_plan, world):
    paths = []
    for start, goal in world.sample_trips(5):
        paths += [make_plan(start, goal).path, make_plan(goal, start).path]
    return paths


def assert_keeps_side(model, side):
    for seed, variant in enumerate(WORLD_VARIANTS, 50):
        world = make_world(seed=seed, size=(26, 20), **variant)
        paths = plan_both_directions(Planner(model, world.map).plan, world)
        assert world.compute_side_fraction(paths, side) >= 0.95, variant
        assert world.measure_bad_ground(paths) < 1.0, variant


def test_demo_learns_to_keep_right_from_its_bag_and_arrives(tmp_path, capsys):
    assert run_demo_command(tmp_path) == 0
    assert capsys.readouterr().out.count("arrived without contact") == 2
    assert len(load_demos(tmp_path / "bag")) == demo.TRIP_COUNT
    assert (tmp_path / "report.html").read_text().count("<img") >= 5
    assert_keeps_side(load_model(tmp_path / "model"), "right")
    track = np.loadtxt(tmp_path / "drive.csv", delimiter=",", skiprows=1)[:, 1:3]
    assert make_world(seed=demo.UNSEEN_SEED_OFFSET).compute_side_fraction([track]) >= 0.95


def test_model_trained_on_left_side_demonstrations_keeps_left():
    demonstrations = Operator(make_world(seed=1, size=(26, 20)), "left").demonstrations(10)
    assert_keeps_side(train(demonstrations, site_epochs=0), "left")


def test_terrain_demo_learns_from_clouds_to_avoid_bad_ground(tmp_path):
    config_path = tmp_path / "quick.yaml"
    config_path.write_text("training: {steps: 40, site_epochs: 0}")
    assert run_demo_command(tmp_path, "--world", "terrain", "--config", str(config_path)) == 0
    model = load_model(tmp_path / "model")
    learned_bad_length = 0.0
    shortest_bad_length = 0.0
    for seed, variant in enumerate(WORLD_VARIANTS, 50):
        world = make_world("terrain", seed, **variant)
        plan_learned = Planner(model, world.map).plan
        learned_bad_length += world.measure_bad_ground(plan_both_directions(plan_learned, world))
        plan_shortest = Planner(ShortestPath(0.2, 0.1), world.map).cheapest
        shortest_bad_length += world.measure_bad_ground(plan_both_directions(plan_shortest, world))
    assert learned_bad_length < 0.2 * shortest_bad_length


def test_demo_overwrites_only_the_output_of_a_previous_demo(tmp_path, capsys, monkeypatch):
    (tmp_path / "bag").mkdir()
    (tmp_path / "bag" / "real.db3").write_text("a day of driving")
    assert run_demo_command(tmp_path) == 1
    assert "no demo wrote" in capsys.readouterr().err
    assert (tmp_path / "bag" / "real.db3").exists()

    def raise_interrupt(bag_path, *_):
        bag_path.mkdir()  # like the bag writer, this fails if the directory exists
        raise KeyboardInterrupt

    monkeypatch.setattr(demo, "record_bag", raise_interrupt)
    (tmp_path / "again").mkdir()
    assert [run_demo_command(tmp_path / "again") for _ in range(2)] == [130, 130]
