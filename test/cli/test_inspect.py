"""`irl-planner inspect` on each type of input."""

import json
import subprocess
import sys

import numpy as np
import pytest
from bag_fixtures import LENGTH, ROUTE, RecordedRobot, make_room_map, make_track, write_bag

from irl_planner.cli.main import main
from irl_planner.core.grid_map import OCCUPIED, UNKNOWN
from irl_planner.io.maps import save_map
from irl_planner.model.archive import write_model_file


@pytest.fixture
def run_inspect(capsys):
    """A function that runs `inspect --json` with its arguments and returns the parsed report."""

    def run_inspect(*arguments):
        assert main(["inspect", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run_inspect


def test_map_is_inspected_by_file_or_by_directory(tmp_path, run_inspect):
    grid_map = make_room_map()
    grid_map.occupancy[0, :3] = UNKNOWN
    save_map(grid_map, tmp_path / "map.yaml")
    occupied_count = int((grid_map.occupancy == OCCUPIED).sum())
    expected = {
        "width": 130,
        "height": 80,
        "resolution": 0.1,
        "free": 130 * 80 - occupied_count - 3,
        "occupied": occupied_count,
        "unknown": 3,
    }
    for source in (tmp_path, tmp_path / "map.yaml"):
        assert run_inspect(source).items() >= expected.items()


def test_bag_and_directory_reports_list_what_was_dropped(tmp_path, run_inspect):
    track = np.vstack([make_track(ROUTE, stop=3), make_track([ROUTE[-1], (8.5, 4)])])
    bag_path = write_bag(tmp_path / "one", RecordedRobot(track))
    bag_report = run_inspect(bag_path, "--scan-topic", "scan")
    assert bag_report["driven_m"] == pytest.approx(LENGTH + 0.5, abs=0.01)
    assert bag_report["demonstrations"] == 1
    assert "shorter than min_length" in bag_report["dropped"][0]
    (tmp_path / "broken.mcap").write_text("?")
    directory_report = run_inspect(tmp_path)
    assert directory_report["demonstrations"] == 1
    assert len(directory_report["dropped"]) == 2


def test_inspecting_a_model_or_a_bag_does_not_import_torch(tmp_path):
    write_model_file(tmp_path / "model", {"kind": "linear"}, {"weights": np.ones(3)})
    script = (
        "import sys\n"
        "from irl_planner.cli.main import main\n"
        "for path in sys.argv[1:]:\n"
        "    main(['inspect', path])\n"
        "sys.exit('torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "model", write_bag(tmp_path / "bag")]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "model: linear" in output
    assert "demonstrations: 1" in output


def test_cloud_report_lists_points_and_layers(tmp_path, run_inspect):
    pytest.importorskip("open3d")
    rows = "".join(f"{x / 20} {y / 20} 1\n" for x in range(40) for y in range(40))
    fields = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat ascii 1.0\nelement vertex 1600\n{fields}end_header\n"
    (tmp_path / "floor.ply").write_text(header + rows)
    report = run_inspect(tmp_path / "floor.ply")
    assert (report["points"], report["occupied"]) == (1600, 0)
    assert "slope" in report["layers"]


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("missing", None, "no such file"),
        ("", None, "holds no bag"),
        ("notes.txt", "hello", "neither a bag"),
        ("map.pgm", "P5", "pass the map's YAML"),
        ("map.yaml", "", "found nothing"),
        ("run.db3", "", "is empty"),
        ("metadata.yaml", "rosbag2_bagfile_information: {relative_file_paths: [a.db3]}", "a.db3"),
    ],
)
def test_invalid_input_error_names_the_path_and_the_cause(
    tmp_path, capsys, file_name, content, expected_message
):
    if content is not None:
        (tmp_path / file_name).write_text(content)
    assert main(["inspect", str(tmp_path / file_name)]) == 1
    output = capsys.readouterr()
    assert expected_message in output.err
    assert str(tmp_path) in output.err
    assert not output.out
