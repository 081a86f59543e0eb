"""Reading and writing of scenes and CSV tables, in the dialects that spreadsheets produce."""

import csv

import numpy as np
import pytest
from bag_fixtures import make_room_map

from irl_planner import load_demos
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.errors import InputError
from irl_planner.datasets.scenes import save_scene
from irl_planner.io import table_rows
from irl_planner.io.maps import save_map
from irl_planner.io.tables import read_queries, write_table

TRACKS_CSV = "demo,x,y\na,0.5,-1\na,2.25,1\nb,3,3\nb,4,4.5\n"
QUERIES_HEADER = "id,start_x,start_y,goal_x,goal_y\n"


@pytest.fixture(params=[1, 20, 10_000])
def load_tracks(tmp_path, monkeypatch, request):
    """A function from the text of tracks.csv to its points, for several reader block sizes."""
    monkeypatch.setattr(table_rows, "_BLOCK_SIZE", request.param)

    def load_points(text):
        (tmp_path / "tracks.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return [demo.points.tolist() for demo in load_demos(tmp_path)]

    save_map(make_room_map(), tmp_path / "map.yaml")
    return load_points


@pytest.mark.parametrize(
    "text",
    [
        TRACKS_CSV,
        "\ufeff" + TRACKS_CSV.replace("\n", "\r\n"),
        TRACKS_CSV.replace("\n", "\r"),
        TRACKS_CSV.replace(",", ";").replace(".", ","),
        TRACKS_CSV.replace(",", "\t"),
        TRACKS_CSV.replace(",", " , "),
        TRACKS_CSV.replace("\n", ",,\n,,,,\n"),
        TRACKS_CSV.replace("-", "−"),
        "Runs of Monday\n\nsep=,\n" + TRACKS_CSV.replace("demo,x,y", '"Demo",X [m],Y (m)'),
        "# " + TRACKS_CSV.replace("b,3", "# second trip\ndemo,x,y\nb,3"),
        'y,note,x,demo,t\n1,"late, sorry",2.25,a,9\n3,,3,b,0\n-1,,5e-1,a,1\n4.5,,4,b,1\n',
        'demo,x,y,note\na,0.5,-1,"one\nb,9,9,two"\na,2.25,1,\nb,3,3,\nb,4,4.5,',
        TRACKS_CSV + "Total,9.75,7.5\n",
        "demo,x,y,yaw\na,0.5,-1\nb,3,3\na,2.25,1\nb,4,4.5",
    ],
)
def test_csv_dialects_give_the_same_tracks(load_tracks, text):
    assert load_tracks(text) == [[[0.5, -1], [2.25, 1]], [[3, 3], [4, 4.5]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("demo,x,y\n", "no rows"),
        ("demo,x,z\n1,2,3\n", "no column y"),
        ("demo,x [mm],y [mm]\n1,2,3\n", "no column x, y"),
        ("demo,x,y,X\n1,2,3,4\n", "two columns named 'x'"),
        (TRACKS_CSV + "b,nan,1\n", "line 6: x is 'nan'"),
        (TRACKS_CSV + "\n\nb,1,1\nb,inf,1\n", "line 9: x is 'inf'"),
        ("demo,x,y,t\na,0,0,\na,1,0,1\n", "line 2: t is ''"),
        (TRACKS_CSV + 'b,"1,5",2\n', "line 6: .* decimals or thousands"),
        (TRACKS_CSV + "b,1\n", "line 6: y is ''"),
        (TRACKS_CSV + ",1,1\n", "line 6: demo is blank"),
        (TRACKS_CSV + "b,1,5,2,5\n", "line 6: has 5 values under 3 columns"),
        (TRACKS_CSV + 'b,"1,234",2\n', "line 6: .* decimals or thousands"),
        (TRACKS_CSV + '"b,1,2\n', "check its quotes"),
        (TRACKS_CSV + "b,9000,0\n", "past the limit.*in metres"),
        (TRACKS_CSV + "B,5,5\n", "line 6: demo labels 'B' and 'b' differ only in letter case"),
        (TRACKS_CSV + "a,40,1\na,41,1\n", "line 6: .* already used"),
        ("demo,x,y,t\na,0,0,0\na,1,0,1\na,0,4,0\na,1,4,1\n", "line 4: .* already used"),
        (TRACKS_CSV.encode("utf-16"), "CSV UTF-8"),
        ("demo,x,y\n1,500,500\n1,501,500\n", "is outside"),
    ],
)
def test_invalid_tracks_raise_an_error_with_line_and_cause(load_tracks, text, message):
    with pytest.raises(InputError, match=message):
        load_tracks(text)


def test_stationary_track_is_dropped_with_a_warning(load_tracks, caplog):
    assert len(load_tracks(TRACKS_CSV + "c,1,1\n")) == 2 and "demo 'c' does not move" in caplog.text


def test_scene_round_trip_preserves_points_times_and_yaws(tmp_path):
    grid_map = make_room_map()
    loop = np.array([(0, 0), (5, 0), (5, 5), (0, 0)], float)
    saved = Demonstration("x", "x", loop, grid_map, times=1.7e9 + np.arange(4) / 8, yaws=np.ones(4))
    save_scene(tmp_path / "deep" / "scene", grid_map, [saved, saved])
    first, second = load_demos(tmp_path)
    assert first.map is first.site is second.map and first.run != second.run
    for name in ("points", "times", "yaws"):
        assert (getattr(first, name) == getattr(saved, name)).all()


def test_query_ids_are_read_as_text_and_duplicates_are_rejected(tmp_path):
    path = tmp_path / "queries.csv"
    path.write_text("ID;Start X;Start Y;Goal X;Goal Y\n007;-3,5;2;1;0\n")
    ((name, start, goal),) = read_queries(path)
    assert (name, *start, *goal) == ("007", -3.5, 2, 1, 0)
    path.write_text(QUERIES_HEADER + "a,0,0,1,1\na,0,0,2,2\n")
    with pytest.raises(InputError, match="line 3: id 'a' is also on line 2"):
        read_queries(path)


@pytest.mark.parametrize(
    "totals_row", ["Total,1,0,3,3", "TOTAL:,,,,", "Grand Total,1,0,3,3", "sum,2"]
)
def test_totals_row_is_skipped_with_a_warning(tmp_path, caplog, totals_row):
    path = tmp_path / "queries.csv"
    path.write_text(f"{QUERIES_HEADER}a,0,0,1,1\ntotal station,1,0,2,2\n{totals_row}\n")
    assert [name for name, *_ in read_queries(path)] == ["a", "total station"]
    assert "line 4" in caplog.text and "row of totals" in caplog.text


def test_array_valued_row_is_written_as_several_rows(tmp_path):
    write_table(tmp_path / "out.csv", ["id", "x", "n"], [("=a", np.array([1 / 3, 2]), 7)])
    assert (tmp_path / "out.csv").read_text() == "id,x,n\n'=a,0.333333,7\n'=a,2.0,7\n"


def test_written_text_is_escaped_against_spreadsheet_formulas(tmp_path):
    write_table(tmp_path / "out.csv", ["id", "x"], [("=1+1", -1.5), ("-3", 1 / 3), ('a,"b"', 2)])
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows[1:] == [["'=1+1", "-1.5"], ["-3", "0.333333"], ['a,"b"', "2"]]
