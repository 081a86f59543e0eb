import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from map_fixtures import make_demonstration, make_room

from irl_planner import Planner, load_model, save_model, train
from irl_planner.config.planning import PlanningSettings
from irl_planner.core.errors import InputError
from irl_planner.core.paths import compute_modified_hausdorff

MAP = make_room((6, 4), [(2.5, 1.5, 3.5, 2.5)], grass=[(1, 0, 2, 1)])


def train_model(cost_type, seed=0):
    tracks = [make_demonstration(MAP, [(1, y), (3, 3.2), (5, 1)], str(y)) for y in (1.5, 2, 3)]
    return train(tracks, model=cost_type, resolution=0.2, steps=8, seed=seed)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    save_model(train_model("net"), path)
    return path


def copy_with_edited_json(source, target, edit_json):
    with zipfile.ZipFile(source) as source_archive, zipfile.ZipFile(target, "w") as target_archive:
        description = json.loads(source_archive.read("model.json"))
        edit_json(description)
        target_archive.writestr("model.json", json.dumps(description))
        for name in source_archive.namelist()[1:]:
            target_archive.writestr(name, source_archive.read(name))
    return target


@pytest.mark.parametrize("cost_type", ["linear", "trees", "net"])
def test_loaded_model_gives_the_same_cost_field(cost_type, tmp_path):
    model = train_model(cost_type)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert loaded.knows_site(MAP) and loaded.metadata["history"] == model.metadata["history"]
    for site in (False, True):
        expected = model.compute_cost_field(MAP, site).values
        np.testing.assert_array_equal(loaded.compute_cost_field(MAP, site).values, expected)


def test_lateral_weights_survive_a_round_trip(model_path, tmp_path):
    weights = tuple(np.linspace(-1, 1, 15).tolist())
    save_model(replace(load_model(model_path), lateral_weights=weights), tmp_path / "model")
    assert load_model(tmp_path / "model").lateral_weights == weights


@pytest.mark.parametrize("site", ["on", "off"])
def test_release_0_1_model_reproduces_its_stored_plan(site):
    directory = Path(__file__).parent / "release_0_1"
    model = load_model(directory / "model")
    expected_path = np.loadtxt(directory / f"plan_site_{site}.txt")
    path = Planner(model, MAP, PlanningSettings(site=site)).plan(*expected_path[[0, -1]]).path
    assert model.knows_site(MAP) and compute_modified_hausdorff(path, expected_path) < 0.01


def test_seed_determines_the_bytes_of_the_model_file(model_path, tmp_path):
    for seed, expected_equal in ((0, True), (1, False)):
        save_model(train_model("net", seed), tmp_path / "again")
        assert ((tmp_path / "again").read_bytes() == model_path.read_bytes()) == expected_equal


@pytest.mark.parametrize(
    ("edit_json", "expected_message"),
    [
        (lambda d: d.update(version=99), "'version' is 99, newer than.*upgrade"),
        (lambda d: d.update(format="other"), "corrupt.*'format' is 'other'; expected 'irl_planner"),
        (lambda d: d.update(kind="forest"), "corrupt.*'kind' is 'forest'; expected one of linear"),
        (lambda d: d.pop("recipe"), "corrupt.*required key 'recipe' is missing"),
        (lambda d: d.update(recipe=3), "corrupt.*'recipe' is 3; expected an object"),
        (lambda d: d["recipe"].pop("layers"), "corrupt.*'recipe' has keys .*; expected .*'layers'"),
        (
            lambda d: d["recipe"].update(resolution=float("nan")),
            "corrupt.*'recipe.resolution' contains nan; expected a finite number",
        ),
        (
            lambda d: d["recipe"].update(robot_radius=-1),
            "corrupt.*'recipe.robot_radius' is -1; expected a positive number",
        ),
        (lambda d: d["recipe"].update(layers=[]), "corrupt"),
        (
            lambda d: d["familiarity"].update(lows=[0.0, 0.0]),
            "corrupt.*'familiarity.lows' has 2 values; expected 13, one per feature",
        ),
        (
            lambda d: d.update(style={"plan": 1, "cost": 0, "smoothness": 1, "curvature": 1}),
            "corrupt.*'style.cost' is 0; expected a positive number",
        ),
        (lambda d: d.update(robot={}), "corrupt.*'robot' is {}; expected an object with"),
        (lambda d: d["robot"].update(vx_max=-1), "corrupt.*'robot.vx_max' is -1; expected"),
        (lambda d: d.update(line=[1.0, 2.0]), "corrupt.*'line' has 2 weights; expected 15"),
        (lambda d: d.update(line=["1"] * 15), r"corrupt.*'line\[0\]' is '1'; expected a float"),
    ],
)
def test_invalid_model_json_is_rejected_with_the_cause(
    model_path, tmp_path, edit_json, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        load_model(copy_with_edited_json(model_path, tmp_path / "edited", edit_json))


@given(position_fraction=st.floats(0, 0.999), truncate=st.booleans())
def test_corrupt_file_raises_input_error_or_loads_unchanged(
    model_path, position_fraction, truncate
):
    content = bytearray(model_path.read_bytes())
    index = int(position_fraction * len(content))
    if truncate:
        del content[index:]
    else:
        content[index] ^= 0x55
    corrupt_path = model_path.with_name("corrupt")
    corrupt_path.write_bytes(content)
    try:
        loaded = load_model(corrupt_path)
    except InputError as error:
        assert str(corrupt_path) in str(error)
    else:
        expected = load_model(model_path).compute_cost_field(MAP, True).values
        np.testing.assert_array_equal(loaded.compute_cost_field(MAP, True).values, expected)


def test_interrupted_save_keeps_the_existing_file(model_path, monkeypatch):
    def raise_interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    original_bytes = model_path.read_bytes()
    original_files = set(model_path.parent.iterdir())
    model = load_model(model_path)
    monkeypatch.setattr(np, "save", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_model(model, model_path)
    assert model_path.read_bytes() == original_bytes
    assert set(model_path.parent.iterdir()) == original_files
