"""The learner node's jobs. They import torch only when the worker process runs them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from irl_planner.config.node_settings import NodeSettings
from irl_planner.core.grid_map import GridMap
from irl_planner.online.acceptance import AcceptanceResult
from irl_planner.online.worker import SendEvent


def train_candidate(
    send_event: SendEvent, settings: NodeSettings, recordings: Sequence[Path]
) -> AcceptanceResult:
    """Run `training_job.run_training` with these arguments."""
    from irl_planner.online import training_job

    return training_job.run_training(send_event, settings, recordings)


def update_masks(
    send_event: SendEvent, settings: NodeSettings, grid_map: GridMap
) -> dict[str, Any]:
    """Run `training_job.compute_masks` with these arguments."""
    from irl_planner.online import training_job

    return training_job.compute_masks(send_event, settings, grid_map)
