"""Whole jobs on generated inputs, through the same entry points that users call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from irl_planner.config.control import ControlSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import OCCUPIED, GridMap
from irl_planner.device_check.control_problem import make_control_problem
from irl_planner.kernels.runtime.device_report import Job
from irl_planner.model.costs.net import Net
from irl_planner.model.features.specification import FeatureSpec
from irl_planner.model.model import Model
from irl_planner.pipeline.training import train
from irl_planner.planning.planner import Planner
from irl_planner.sim.operator import Operator
from irl_planner.sim.worlds import make_world

_CONTROL_SIZES = (256, 28), (1024, 56), (16_384, 100)  # samples and time steps
_MAP_SIDES = 300, 1500  # [cells]
_DEMONSTRATION_COUNT = 12


class JobCase(NamedTuple):
    """One job of one size."""

    job: Job
    workload: int
    prepare: Callable[[str], Callable[[], Any]]
    """From "cpu" or "cuda" to a function that runs the job there."""


def list_job_cases(quick: bool) -> list[JobCase]:
    """Return the cases of each job in ascending size, with a shorter training if `quick`."""
    step_count = 20 if quick else 60
    cases = [JobCase(Job.TRAINING, step_count, partial(_prepare_training, step_count))]
    for side in _MAP_SIDES:
        cases.append(JobCase(Job.PLANNING, side * side, partial(_prepare_planning, side)))
    for sample_count, time_steps in _CONTROL_SIZES:
        settings = ControlSettings(batch_size=sample_count, time_steps=time_steps)
        prepare = partial(_prepare_control, settings)
        cases.append(JobCase(Job.CONTROL, sample_count * time_steps, prepare))
    return cases


def _prepare_training(step_count: int, device: str) -> Callable[[], Any]:
    operator = Operator(make_world("corridors", 0), "right", 0)
    demonstrations = operator.demonstrations(_DEMONSTRATION_COUNT)
    return partial(train, demonstrations, steps=step_count, site_epochs=0, device=device)


def _prepare_planning(side: int, device: str) -> Callable[[], Any]:
    """The map is a hall of `side` by `side` cells, with a pillar every 3 m."""
    is_pillar = np.arange(side) % 60 >= 50
    occupancy = (OCCUPIED * np.outer(is_pillar, is_pillar)).astype(np.int8)
    grid_map = GridMap(Grid((side, side), 0.05), occupancy)
    model = Model(Net(FeatureSpec.make_default(0.1, 0.2)))
    start, goal = (1.0, 1.0), (0.05 * side - 2.0,) * 2

    def plan_and_sample() -> None:
        planner = Planner(model, grid_map, device=device)
        planner.plan(start, goal)
        planner.sample(start, goal)

    return plan_and_sample


def _prepare_control(settings: ControlSettings, device: str) -> Callable[[], Any]:
    return make_control_problem(RobotSettings(), settings, device).compute_command
