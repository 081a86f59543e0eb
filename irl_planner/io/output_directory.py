"""Overwrite protection for commands that write files with fixed names into a directory."""

from collections.abc import Sequence
from pathlib import Path

from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.errors import InputError


def claim_directory(directory: Path, command: str, file_names: Sequence[str]) -> list[Path]:
    """Mark `directory` as an output of `command`, and return those `file_names` that exist in it.

    Raises:
        InputError: One of `file_names` exists, but no earlier run of `command` left its marker.
    """
    marker_path = directory / f".irl-planner-{command}"
    existing_paths = [directory / name for name in file_names if (directory / name).exists()]
    if existing_paths and not marker_path.exists():
        raise InputError(
            f"{directory} contains a '{existing_paths[0].name}' that no {command} wrote; "
            "choose another --out"
        )
    notice = f"The next {command} into this directory replaces {', '.join(file_names)}\n"
    with write_atomically(marker_path) as file:
        file.write(notice.encode())
    return existing_paths
