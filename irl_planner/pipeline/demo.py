"""The job of `irl-planner demo`: record, train, then drive in an unseen simulated world."""

import logging
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from irl_planner.config.settings import Settings
from irl_planner.core.arrays import Floats
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.paths import compute_path_length
from irl_planner.core.progress import ProgressCallback, ignore_progress
from irl_planner.datasets.scenes import save_scene
from irl_planner.datasets.sources import load_demos
from irl_planner.io.clouds import import_open3d, load_cloud_map, save_cloud
from irl_planner.io.output_directory import claim_directory
from irl_planner.io.tables import write_table
from irl_planner.model.serialization import save_model
from irl_planner.navigation.drive_result import DriveResult
from irl_planner.pipeline.driving import drive
from irl_planner.pipeline.evaluation import evaluate
from irl_planner.pipeline.training import train
from irl_planner.planning.evaluation_result import PLANNER_LABELS, Evaluation, EvaluationCase
from irl_planner.planning.queries import make_planner
from irl_planner.sim.operator import Operator
from irl_planner.sim.operator_bag import record_bag
from irl_planner.sim.worlds import World, make_world
from irl_planner.visualization.demo_figure import make_demo_figure
from irl_planner.visualization.plots import save_figure
from irl_planner.visualization.report import save_report

_LOG = logging.getLogger(__name__)

TRIP_COUNT = 10
"""Number of trips that the operator drives in each of the two worlds."""

UNSEEN_SEED_OFFSET = 1000
"""The unseen world's seed minus the training world's."""

_MIN_TRIP_DISTANCE = 10.0  # [m] between the endpoints of a held-out trip
_BAD_GROUND_WEIGHT = 5.0  # of a metre on bad ground, against a metre of length, in a case's score
_HEADING_WINDOW = 10  # points at either end of a demonstration that determine its heading there
_OUTPUT_NAMES = ("bag", "model", "unseen", "drive.csv", "demo.png", "report.html")


@dataclass(frozen=True, eq=False)
class DemoResult:
    """The model's results in the unseen world."""

    evaluation: Evaluation
    summary: list[str]
    """Lines of text on the learned preferences and on each drive."""
    arrived: bool
    """Whether every drive ended at its goal without a collision."""


def run_demo(
    output_directory: Path,
    world_type: str,
    settings: Settings,
    progress: ProgressCallback = ignore_progress,
) -> DemoResult:
    """Record a simulated operator, train on the bag, then evaluate and drive in a second world.

    Args:
        output_directory: Receives every step's result; only an earlier demo's files are replaced.
        world_type: The type of both worlds, as for `make_world`.
        settings: The settings of all steps; `simulation.seed` selects the worlds.
        progress: Called during the long steps.
    """
    if world_type == "terrain":
        import_open3d("demo --world terrain")
    for previous_output in claim_directory(output_directory, "demo", _OUTPUT_NAMES):
        if previous_output.is_dir():  # files are replaced when they are written
            shutil.rmtree(previous_output)
    seed = settings.simulation.seed
    radius = settings.robot.robot_radius
    training_world = make_world(world_type, seed)
    unseen_world = make_world(world_type, seed + UNSEEN_SEED_OFFSET)
    side = "right" if training_world.corridors else None

    bag_path = output_directory / "bag"
    operator = Operator(training_world, side, seed, robot_radius=radius)
    tour = training_world.sample_tour(TRIP_COUNT, seed)
    duration = record_bag(bag_path, operator, tour, seed, progress)
    _LOG.info("The operator drove for %.1f minutes: %s", duration / 60, bag_path)
    demonstrations = load_demos(bag_path, None, settings.sources_for_robot, progress)
    model = train(demonstrations, settings, progress=progress)
    save_model(model, output_directory / "model")
    _LOG.info("Learned a cost from the bag: %s", output_directory / "model")

    scene_directory = output_directory / "unseen"
    if unseen_world.cloud is not None:
        unseen_world = _rebuild_map_from_cloud(
            unseen_world, scene_directory / "cloud.ply", settings
        )
    unseen_operator = Operator(unseen_world, side, seed, robot_radius=radius)
    trips = unseen_world.sample_trips(TRIP_COUNT, seed, min_distance=_MIN_TRIP_DISTANCE)
    held_out = [unseen_operator.demonstrate(*trip) for trip in trips]
    save_scene(scene_directory, unseen_world.map, held_out)
    evaluation = evaluate(model, held_out, settings, progress)

    example = max(evaluation.cases, key=partial(_score_example_case, unseen_world))
    drives = _drive_between_endpoints(
        evaluation, example.demonstration, round_trip=side is not None, progress=progress
    )
    write_table(output_directory / "drive.csv", ("t", "x", "y", "yaw", "v", "w"), drives[0].track)

    tracks = [result.track[:, 1:3] for result in drives]
    summary = _summarise_preferences(unseen_world, evaluation, tracks)
    summary += [_summarise_drive(result) for result in drives]
    planner = make_planner(model, unseen_world.map, settings)
    figure = make_demo_figure(
        training_world, demonstrations, planner, tracks, example.get_paths("shortest")
    )
    save_figure(figure, output_directory / "demo.png")
    save_report(output_directory / "report.html", evaluation, "irl_planner demo", figure, summary)
    return DemoResult(evaluation, summary, all(result.arrived for result in drives))


def _rebuild_map_from_cloud(world: World, cloud_path: Path, settings: Settings) -> World:
    """Save the cloud of `world`, and return `world` with the map that a user would load from it."""
    assert world.cloud is not None and world.bad_ground is not None
    save_cloud(cloud_path, world.cloud)
    cloud_map = load_cloud_map(cloud_path, settings.sources.terrain)
    bad_ground = world.bad_ground[world.map.grid.to_indices(cloud_map.grid.compute_centres())]
    return replace(world, map=replace(cloud_map, name=world.map.name), bad_ground=bad_ground)


def _score_example_case(world: World, case: EvaluationCase) -> float:
    """Return a score that is highest for long trips whose shortest path crosses bad ground."""
    bad_ground_length = world.measure_bad_ground(case.get_paths("shortest"))
    return compute_path_length(case.demonstration.points) + _BAD_GROUND_WEIGHT * bad_ground_length


def _drive_between_endpoints(
    evaluation: Evaluation,
    demonstration: Demonstration,
    round_trip: bool,
    progress: ProgressCallback,
) -> list[DriveResult]:
    paths = [demonstration.points]
    if round_trip:
        paths.append(demonstration.points[::-1])
    model, settings = evaluation.model, evaluation.settings
    drives = []
    for points in paths:
        start = (*points[0], _compute_heading(points[0], points[_HEADING_WINDOW]))
        goal = (*points[-1], _compute_heading(points[-_HEADING_WINDOW], points[-1]))
        drives.append(drive(model, demonstration.map, start, goal, settings, progress=progress))
    return drives


def _compute_heading(start: Floats, end: Floats) -> float:
    dx, dy = end - start
    return math.atan2(dy, dx)


def _summarise_preferences(
    world: World, evaluation: Evaluation, tracks: Sequence[Floats]
) -> list[str]:
    """Return a line per planner, and one for the driven `tracks`, on bad ground and lane side."""
    paths_by_label = {
        f"{TRIP_COUNT} trips, {label}": [
            path for case in evaluation.cases for path in case.get_paths(name)
        ]
        for name, label in PLANNER_LABELS.items()
    }
    paths_by_label["Driven"] = list(tracks)
    bad_ground_name = "grass" if world.cloud is None else "steep or rough ground"
    lines = []
    for label, paths in paths_by_label.items():
        line = f"{label}: {world.measure_bad_ground(paths):.1f} m on {bad_ground_name}"
        right_fraction = world.compute_side_fraction(paths)
        if np.isfinite(right_fraction):
            line += f", {right_fraction:.0%} of corridor metres on the right"
        lines.append(line)
    return lines


def _summarise_drive(result: DriveResult) -> str:
    length = compute_path_length(result.track[:, 1:3])
    duration = result.track[-1, 0]
    status = "arrived without contact" if result.arrived else f"did not arrive ({result.message})"
    return f"The robot drove {length:.1f} m in {duration:.0f} s and {status}"
