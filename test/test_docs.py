"""The documentation's Python examples run, and the files and names that it mentions exist."""

import dataclasses
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from graph_fixtures import make_edge, make_node, write_graph
from map_fixtures import make_demonstration, make_room

import irl_planner
from irl_planner.datasets.scenes import save_scene
from irl_planner.model.default import make_default_model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{index}")
    for page in PAGES
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    """Write the files that the examples read, and return the variables that they assume."""
    monkeypatch.chdir(tmp_path)
    grid_map = make_room((20, 8), [(9, 0, 10, 1)], resolution=0.2, origin=(-5.0, 0.0, 0.0))
    for directory, y in (("runs", 2.0), ("other_drives", 3.0), (".", 4.0)):
        save_scene(directory, grid_map, [make_demonstration(grid_map, [(0, y), (4, y)])])
    model = make_default_model(0.2)
    irl_planner.save_model(model, "model")
    nodes = [make_node(4, 0.0, 2.0), make_node(5, 2.0, 2.0), make_node(9, 4.0, 2.0)]
    write_graph(tmp_path / "site.geojson", [*nodes, make_edge(14, 4, 5), make_edge(15, 5, 9)])

    (piece,) = irl_planner.load_demos("other_drives")
    weights = torch.zeros(2, requires_grad=True)
    common = {"load_demos": irl_planner.load_demos, "train": irl_planner.train, "model": model}
    navigation = {
        "grid_map": grid_map,
        **dict.fromkeys(("stamp", "now"), 0.0),
        **dict.fromkeys(("pose", "sensor_pose"), (0.0, 2.0, 0.0)),
        "velocity": (0.0, 0.0, 0.0),
        "angles": [0.0, 0.1],
        "ranges": [np.inf, np.inf],
        "max_range": 8.0,
    }
    corrections = {
        "dataclasses": dataclasses,
        "piece": piece,
        "plan": irl_planner.Planner(model, grid_map).plan((0, 3), (8, 6)),
        "earlier": irl_planner.load_demos("runs"),
        "running": model,
    }
    mdp = {
        "transitions": np.tile(np.eye(2), (2, 1, 1)),
        "cost": np.array([0.0, 1.0]),
        "start": [1.0, 0.0],
        "demonstrations": [[(0, 1), (1, 1)]],
        "features": None,
        "optimiser": torch.optim.SGD([weights], 0.1),
    }
    return common | navigation | corrections | mdp | {"torch_model": lambda _: weights}


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, namespace):
    if "TabularMdp" in code:  # there, `model` is any torch model
        namespace["model"] = namespace["torch_model"]
    exec(code, namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_and_links_of_a_page_exist(page):
    text = page.read_text()
    paths = re.findall(r"[` ]((?:\w+/)+\w+\.py)\b", text)
    roots = ROOT, ROOT / "irl_planner"
    missing = [path for path in paths if not any((root / path).exists() for root in roots)]
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        if not path.exists() or (anchor and anchor not in list_anchors(path)):
            missing.append(f"{target}#{anchor}")
    assert not missing


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_api_page_lists_every_export_and_only_names_that_exist():
    text = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in irl_planner.__all__ if f"`{name}" not in text] == []
    rows = re.findall(r"^\| `(irl_planner\.[\w.]+)` \| ([^|]*)", text, re.MULTILINE)
    assert rows
    for module, names in rows:
        assert set(re.findall(r"`(\w+)`", names)) <= set(dir(import_module(module)))
