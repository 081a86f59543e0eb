"""Precedence, validation and documentation of the settings."""

import re
import runpy
from functools import reduce
from pathlib import Path

import pytest

from irl_planner import load_settings
from irl_planner.config.node_settings import NodeSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.config.sources import SourceSettings
from irl_planner.core.errors import InputError

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
SETTING_NAMES = [name for name, _, _ in NodeSettings().iter_settings()]


def test_overrides_take_precedence_over_the_file_and_the_file_over_defaults(tmp_path):
    path = tmp_path / "settings.yaml"
    path.write_text(
        "robot: {robot_radius: 1, vx_max: 3e-1}\ntraining.method: LEARCH\nplanning:\n  site: off\n"
    )
    settings = load_settings(path, {"robot.robot_radius": 0.4})
    assert (settings.robot.robot_radius, settings.robot.vx_max) == (0.4, 0.3)
    assert (settings.training.method, settings.planning.site) == ("learch", "off")
    assert settings.control == load_settings().control


def test_nested_and_dotted_overrides_of_one_section_are_merged():
    overrides = {"robot": {"vx_max": 0.3}, "robot.wz_max": 1, "control": None}
    settings = load_settings(overrides=overrides)
    assert settings.robot == RobotSettings(vx_max=0.3, wz_max=1.0)
    assert settings.control == load_settings().control


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"robot_radius": 0.3}, "did you mean 'robot.robot_radius'"),
        ({"robot.vx_maks": 1}, "unknown setting 'robot.vx_maks'; did you mean 'robot.vx_max'"),
        ({"robot": 3}, "'robot' is a section"),
        ({"sources.terrain": 3}, "'sources.terrain' is a section"),
        ({"device.kind": "cpu"}, "unknown setting 'device.kind'"),
        ({"robot.vx_max": -1}, "setting 'robot.vx_max' is -1; expected at least 0.01"),
        ({"robot.robot_radius": float("nan")}, "expected a finite number"),
        ({"robot.robot_radius": "0,3"}, "expected a number"),
        ({"training.steps": 2.5}, "expected an integer"),
        ({"training.steps": True}, "expected an integer"),
        ({"training.model": "forest"}, "one of linear, trees, net"),
    ],
)
def test_invalid_override_error_names_the_cause(overrides, expected_message):
    with pytest.raises(InputError, match=re.escape(expected_message)):
        load_settings(overrides=overrides)


def test_directly_constructed_sections_report_the_dotted_name_of_every_setting():
    defaults = NodeSettings()
    for name in SETTING_NAMES:
        *section_path, field_name = name.split(".")
        section_class = type(reduce(getattr, section_path, defaults))
        with pytest.raises(InputError, match=re.escape(f"setting '{name}' is None; expected ")):
            section_class(**{field_name: None})


def test_section_specific_checks_report_the_dotted_name():
    with pytest.raises(InputError, match=r"setting 'robot\.footprint' is square; expected 3 to 64"):
        RobotSettings(footprint="square")
    with pytest.raises(InputError, match=r"setting 'sources\.layer' contains 'grass'; expected"):
        SourceSettings(layer=("grass",))


def test_settings_page_is_up_to_date():
    page = runpy.run_path(DOCS_DIRECTORY / "write_settings.py")["format_page"]()
    assert (DOCS_DIRECTORY / "settings.md").read_text() == page, "run docs/write_settings.py"
