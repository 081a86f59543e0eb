"""Train a cost model on bags or scenes.

An existing model at --out is replaced only when the new one is complete. An interrupted run
resumes from MODEL.checkpoint. Under torchrun, each process reads a shard of the sources.
"""

import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING

from irl_planner.cli.options import read_settings
from irl_planner.cli.progress_bar import open_progress_bar
from irl_planner.cli.sources import add_source_arguments, load_sources
from irl_planner.core.errors import InputError
from irl_planner.model.archive import check_model_destination

if TYPE_CHECKING:
    from irl_planner.model.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `train` to `parser`."""
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="output file")
    parser.add_argument(
        "--initial", type=Path, metavar="MODEL", help="initialise training from this model"
    )
    add_source_arguments(
        parser,
        "training.method",
        "training.divergence",
        "training.model",
        "training.seed",
        "training.resolution",
        "training.steps",
        "robot.robot_radius",
        "device",
    )


def run_command(arguments: argparse.Namespace) -> int:
    """Train a model, save it, print a summary and return 0."""
    start_time = time.monotonic()
    settings = read_settings(arguments)
    check_model_destination(arguments.out)

    from irl_planner.kernels.runtime.device import require_gpu
    from irl_planner.learners.process_group import join_torchrun_group
    from irl_planner.model.robot_description import resolve_settings
    from irl_planner.model.serialization import load_model, save_model
    from irl_planner.pipeline.training import train
    from irl_planner.training.initial_model import describe_mismatch

    initial = load_model(arguments.initial) if arguments.initial else None
    if initial:
        settings = resolve_settings(read_settings(arguments, model=initial.kind), initial)
    checkpoint = arguments.out.with_name(f"{arguments.out.name}.checkpoint")
    with join_torchrun_group(use_gpus=settings.device != "cpu") as group:
        if settings.device == "cuda":
            require_gpu()  # before the sources are read, which may take minutes
        demonstrations = load_sources(arguments, settings, (group.rank, group.world_size))
        if initial and (mismatch := describe_mismatch(initial, demonstrations, settings, group)):
            raise InputError(
                f"{arguments.initial}: {mismatch}; omit --initial to train from scratch"
            )
        with open_progress_bar() as progress:
            model = train(
                demonstrations, settings, initial=initial, checkpoint=checkpoint, progress=progress
            )
    if group.rank != 0:
        return 0
    save_model(model, arguments.out)
    checkpoint.unlink(missing_ok=True)
    _print_summary(model, arguments.out, settings.training.method, time.monotonic() - start_time)
    return 0


def _print_summary(model: "Model", path: Path, method: str, duration: float) -> None:
    metadata = model.metadata
    model_type = f"{model.kind} cost" if model.policy is None else "policy"
    print(
        f"{path}: {model_type} by {method} on a {model.resolution:g} m lattice, from "
        f"{len(metadata['trained_on'])} demonstrations ({metadata['driven_m']:.0f} m) "
        f"in {duration:.0f} s"
    )
    last_record = metadata["history"][-1] if metadata["history"] else {}
    if sample_size := last_record.get("effective_samples"):
        print(f"final effective sample size: {sample_size:.1f} paths per demonstration")
    if held_out := metadata["held_out"]:
        print(
            f"{held_out['demonstrations']} demonstrations held out by {held_out['split_by']}: "
            f"mean distance {held_out['distance_m']:.2f} m, {held_out['failed']} plan(s) failed"
        )
