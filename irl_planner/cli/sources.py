"""The arguments that select demonstrations, shared by train, evaluate, inspect and routes."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from irl_planner.cli.options import add_setting_arguments
from irl_planner.cli.progress_bar import open_progress_bar
from irl_planner.config.settings import Settings

if TYPE_CHECKING:
    from irl_planner.core.demonstration import Demonstration

_SOURCE_SETTING_NAMES = (
    "sources.pose_topic",
    "sources.base_frame",
    "sources.map_frame",
    "sources.map_topic",
    "sources.scan_topic",
    "sources.cloud_topic",
    "sources.layer",
)


def add_source_arguments(
    parser: argparse.ArgumentParser,
    *setting_names: str,
    source_help: str = "a bag, a scene, or a directory that is searched for both",
) -> None:
    """Add SOURCE..., `--map`, `--config`, the topic flags and the flags of `setting_names`."""
    parser.add_argument("sources", type=Path, nargs="+", metavar="SOURCE", help=source_help)
    parser.add_argument(
        "--map",
        type=Path,
        metavar="YAML",
        help="a Nav2 map or a point cloud that replaces the map of each source",
    )
    add_setting_arguments(parser, *setting_names, *_SOURCE_SETTING_NAMES)


def load_sources(
    arguments: argparse.Namespace, settings: Settings, shard: tuple[int, int] = (0, 1)
) -> list["Demonstration"]:
    """Load the demonstrations that the source `arguments` select, with a progress bar.

    `shard` is this process's rank and the world size in distributed training.
    """
    from irl_planner.datasets.sources import load_demos

    with open_progress_bar() as progress:
        return load_demos(
            arguments.sources, arguments.map, settings.sources_for_robot, progress, shard
        )
