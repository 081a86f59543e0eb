"""The whole control tick, scan included, on a map and on one of ten times the area.

The robot drives back and forth past an unmapped box and a pedestrian, with a scan in every tick.
Planning runs on another thread, as in the node, but only between ticks, so that both maps see the
same trips. Run this file directly to monitor the peak memory over 100,000 ticks.
"""

import argparse
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from threading import Event

import numpy as np

from irl_planner.config.settings import Settings
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import FREE, OCCUPIED, GridMap
from irl_planner.core.tick import Status
from irl_planner.model.default import make_default_model
from irl_planner.pipeline.navigator import Navigator
from irl_planner.sim.simulator import Pedestrian, Simulator

DEVICES = ("cpu", "cuda")
ENDPOINTS = ((2.0, 3.0, 0.0), (12.0, 7.0, 3.0))  # x, y [m] and yaw [rad] of the alternating goals
CONTROL_PERIOD = 0.05  # [s]
TICK_COUNT = 2000  # timed on each map


def run_benchmark(device: str, data_directory: Path | None) -> list[dict]:
    """Return a row for each of the two maps, whose ticks are interleaved."""
    maps = [make_hall(1), make_hall(10)]
    interleaved = zip(*(iter_tick_times(grid_map, device) for grid_map in maps), strict=True)
    times = np.array(list(islice(interleaved, TICK_COUNT)))  # (ticks, maps, 2)
    return [
        {
            "case": f"{grid_map.grid.shape[1]} x {grid_map.grid.shape[0]} cells",
            "ours_s": float(np.median(wall_times)),
            "p99_s": float(np.percentile(wall_times, 99)),
            "p99_cpu_s": float(np.percentile(cpu_times, 99)),
        }
        for grid_map, (wall_times, cpu_times) in zip(maps, times.transpose(1, 2, 0), strict=True)
    ]


def make_hall(room_count: int) -> GridMap:
    """Return a map of `room_count` rooms side by side, each 15 m by 10 m with pillars."""
    room = np.full((200, 300), OCCUPIED, np.int8)
    room[2:-2, 2:-2] = FREE
    room[(np.arange(200) % 50 > 42)[:, None] & (np.arange(300) % 60 > 52)] = OCCUPIED
    occupancy = np.tile(room, (1, room_count))
    return GridMap(Grid(occupancy.shape, 0.05), occupancy)


def iter_tick_times(grid_map: GridMap, device: str) -> Iterator[tuple[float, float]]:
    """Drive on `grid_map` indefinitely; yield the wall and CPU time [s] of each scan and tick."""
    true_occupancy = grid_map.occupancy.copy()
    true_occupancy[70:82, 130:142] = OCCUPIED  # the unmapped box
    true_map = replace(grid_map, occupancy=true_occupancy)
    pedestrians = [Pedestrian((10.0, 0.6), (10.0, 9.4))]
    simulator = Simulator(true_map, ENDPOINTS[0], pedestrians=pedestrians)
    with ThreadPoolExecutor(1) as executor:
        navigator = Navigator(make_default_model(0.2), grid_map, Settings(device=device), executor)
        trip_count = 0
        while True:
            rays = simulator.measure_rays()
            state = simulator.measure_state()
            tick_finished = Event()
            executor.submit(tick_finished.wait)  # blocks the planning thread during the timing
            wall_start, cpu_start = time.perf_counter(), time.thread_time()
            navigator.observe(rays)
            tick = navigator.tick(simulator.time, state)
            durations = time.perf_counter() - wall_start, time.thread_time() - cpu_start
            tick_finished.set()
            executor.submit(lambda: None).result()  # waits for any plan that the tick requested
            if tick.status is Status.FAILED or simulator.collisions:
                raise AssertionError(
                    f"trip {trip_count} failed: {tick.message}; collisions: {simulator.collisions}"
                )
            if tick.status in (Status.IDLE, Status.ARRIVED):
                trip_count += 1
                navigator.set_goal(ENDPOINTS[trip_count % 2])
            simulator.step(tick.command, CONTROL_PERIOD)
            yield durations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ticks", type=int, default=100_000, help="number of ticks, at least 10")
    tick_count = parser.parse_args().ticks
    ticks = islice(iter_tick_times(make_hall(1), "cpu"), tick_count)
    for completed_count, _ in enumerate(ticks, 1):
        if completed_count % (tick_count // 10) == 0:
            peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{completed_count} ticks: peak memory {peak_mib:.1f} MiB", flush=True)


if __name__ == "__main__":
    main()
