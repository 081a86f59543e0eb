"""Closed-loop trips with noise and 100 ms of delay: arrivals, collisions and tracking error.

Generated worlds use a model trained to keep right in another world. Real maps, which need `--data`,
use the default cost. "Busy" traffic adds unmapped boxes and crossing pedestrians. `ours_s` is the
CPU time to simulate a trip. Run this file directly to choose the robots or the number of trips.
"""

import argparse
import itertools
import json
import math
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from trip_cases import GENERATED_WORLDS, iter_trip_cases, list_world_names, load_world

from irl_planner.config.settings import Settings
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.model.default import make_default_model
from irl_planner.model.model import Model
from irl_planner.pipeline.driving import record_trip
from irl_planner.pipeline.navigator import Navigator
from irl_planner.sim.operator import Operator
from irl_planner.sim.simulator import Simulator
from irl_planner.sim.worlds import make_world

DEVICES = ("cpu", "cuda")
ROBOTS = ("diff_drive", "omni", "ackermann")
TRAFFIC_LEVELS = ("clear", "busy")
TRIP_COUNT = 200  # for each robot and traffic level
TURNING_CLEARANCE = 0.8
"""Clearance [m] at which every robot can turn: the turning radius, the robot radius and 0.1 m."""


@dataclass(frozen=True)
class TripRecord:
    """The measurements of one simulated trip."""

    cpu_seconds: float
    arrived: bool
    collided: bool
    has_turning_clearance: bool
    """Whether both endpoints have `TURNING_CLEARANCE`."""
    tracking_error: float
    """Modified Hausdorff distance [m] between the two paths."""
    driven_path: np.ndarray
    planned_path: np.ndarray
    touched_by_pedestrian: bool
    """Whether a pedestrian walked into the robot, which is not a collision."""
    pedestrian_count: int


def run_benchmark(device: str, data_directory: Path | None) -> Iterator[dict]:
    """Yield a row for each robot and traffic level."""
    return iter_rows(device, data_directory, ROBOTS, TRAFFIC_LEVELS, TRIP_COUNT, os.cpu_count())


def iter_rows(
    device: str,
    data_directory: Path | None,
    robots: Sequence[str],
    traffic_levels: Sequence[str],
    trip_count: int,
    worker_count: int,
) -> Iterator[dict]:
    """Yield a row for each of `robots` and `traffic_levels`, from `trip_count` trips.

    The trips are divided equally among the worlds, which run in `worker_count` processes.
    """
    names = list_world_names(data_directory)
    trained = train_keep_right_model()
    models = [trained if name in GENERATED_WORLDS else make_default_model(0.2) for name in names]
    trips_per_world = math.ceil(trip_count / len(names))
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(worker_count, len(names)), context) as pool:
        for robot, traffic in itertools.product(robots, traffic_levels):
            busy = traffic == "busy"
            job = partial(
                drive_trips, robot=robot, busy=busy, trip_count=trips_per_world, device=device
            )
            records_by_world = dict(zip(names, pool.map(job, names, models), strict=True))
            yield summarise_trips(f"{robot}, {traffic}", records_by_world, busy)


def train_keep_right_model() -> Model:
    """Return a model trained on 10 demonstrations that keep right, without a site residual."""
    from irl_planner.pipeline.training import train

    demonstrations = Operator(make_world("corridors", 0), "right", 0).demonstrations(10)
    return train(demonstrations, site_epochs=0, device="cpu")


def drive_trips(
    world_name: str, model: Model, *, robot: str, busy: bool, trip_count: int, device: str
) -> list[TripRecord]:
    """Simulate `trip_count` trips in `world_name` with the motion model `robot`."""
    world = load_world(world_name)
    settings = Settings().with_overrides({"robot.motion_model": robot, "device": device})
    navigator = Navigator(model, world.map, settings)
    settings = navigator.resolved_settings
    cases = itertools.islice(iter_trip_cases(world, navigator.planner, 0, busy), trip_count)
    records = []
    for seed, case in enumerate(cases):
        simulation = settings.simulation.with_overrides({"seed": seed})
        simulator = Simulator(
            case.true_map, case.start, settings.robot, simulation, pedestrians=case.pedestrians
        )
        navigator.reset()
        navigator.set_goal(case.goal)
        start_time = time.process_time()
        trip = record_trip(navigator, simulator, settings)
        driven_path = trip.track[:, 1:3]
        records.append(
            TripRecord(
                cpu_seconds=time.process_time() - start_time,
                arrived=trip.arrived,
                collided=bool(trip.collisions),
                has_turning_clearance=case.endpoint_clearance >= TURNING_CLEARANCE,
                tracking_error=compute_modified_hausdorff(driven_path, trip.plan.path),
                driven_path=driven_path,
                planned_path=trip.plan.path,
                touched_by_pedestrian=bool(simulator.had_pedestrian_contact),
                pedestrian_count=len(case.pedestrians),
            )
        )
        if not trip.arrived:
            print(f"{robot} on {world_name}, trip {seed}: {trip.message}", file=sys.stderr)
    return records


def summarise_trips(case: str, records_by_world: dict[str, list[TripRecord]], busy: bool) -> dict:
    """Return the row named `case`, with pedestrian metrics if `busy`, else tracking metrics."""
    records = list(itertools.chain.from_iterable(records_by_world.values()))
    arrivals_with_clearance = [record.arrived for record in records if record.has_turning_clearance]
    row = {
        "case": case,
        "ours_s": float(np.mean([record.cpu_seconds for record in records])),
        "trips": len(records),
        "arrived": sum(record.arrived for record in records),
        "collided": sum(record.collided for record in records),
        "arrived_with_room": f"{sum(arrivals_with_clearance)}/{len(arrivals_with_clearance)}",
    }
    if busy:
        row["people"] = sum(record.pedestrian_count for record in records)
        row["nudged"] = sum(record.touched_by_pedestrian for record in records)
        return row

    tracking_errors = [record.tracking_error for record in records]
    row["off_plan_mean_m"] = float(np.mean(tracking_errors))
    row["off_plan_most_m"] = max(tracking_errors)
    driven_fractions, planned_fractions = [], []
    for name in GENERATED_WORLDS:
        world = load_world(name)
        if world.corridors:
            driven_paths = [record.driven_path for record in records_by_world[name]]
            planned_paths = [record.planned_path for record in records_by_world[name]]
            driven_fractions.append(world.compute_side_fraction(driven_paths))
            planned_fractions.append(world.compute_side_fraction(planned_paths))
    row["driven_right"] = float(np.mean(driven_fractions))
    row["planned_right"] = float(np.mean(planned_fractions))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=DEVICES, default="cpu")
    parser.add_argument("--data", type=Path, help="directory with maps/ and demos/; adds real maps")
    parser.add_argument("--robots", nargs="+", choices=ROBOTS, default=ROBOTS)
    parser.add_argument("--traffic", nargs="+", choices=TRAFFIC_LEVELS, default=TRAFFIC_LEVELS)
    parser.add_argument("--trips", type=int, default=TRIP_COUNT, help="number of trips per row")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="number of processes")
    arguments = parser.parse_args()
    rows = iter_rows(
        arguments.device,
        arguments.data,
        arguments.robots,
        arguments.traffic,
        arguments.trips,
        arguments.workers,
    )
    for row in rows:
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
