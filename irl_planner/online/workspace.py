"""The directory that the recorder, the learner and the planner share.

    recordings/NAME/        one bag per demonstration; the names sort chronologically
    discarded/NAME/         recordings that the learner ignores
    models/current.model    the model that the planner uses
    models/refused.model    the last model that was rejected or rolled back
    models/previous/N.model earlier current models

Each change is one atomic rename, so a process may be killed at any time.
"""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.errors import InputError


class Workspace:
    """The recordings and models under one directory."""

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory).expanduser().absolute()
        self.recordings = self.directory / "recordings"
        self.current_model = self.directory / "models" / "current.model"
        self.refused_model = self.current_model.with_stem("refused")
        self.candidate_model = self.current_model.with_stem("candidate")
        self._discarded_directory = self.directory / "discarded"
        self._previous_directory = self.current_model.parent / "previous"

    def make_recording_path(self) -> Path:
        """Return the path for the next bag, and create its parent directory.

        The name starts with a sequence number, because a robot's clock may start in 1970.
        """
        self.recordings.mkdir(parents=True, exist_ok=True)
        number = _get_next_number(self.recordings, self._discarded_directory)
        return self.recordings / f"{number:05}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"

    def list_finished_recordings(self) -> list[Path]:
        """Return the recordings that no recorder has locked, oldest first."""
        paths = sorted(self.recordings.glob("[!.]*"))
        return [path for path in paths if not _is_locked_or_missing(path)]

    def discard_recording(self, recording: Path) -> Path:
        """Move `recording` to discarded/, and return its new path."""
        self._discarded_directory.mkdir(exist_ok=True)
        return recording.rename(self._discarded_directory / recording.name)

    def promote_model(self, model_path: Path) -> None:
        """Make the file `model_path` the current model, and archive the one that it replaces."""
        if not model_path.exists():
            raise InputError(f"{model_path}: there is no such model; train one first")
        if self.current_model.exists():
            number = _get_next_number(self._previous_directory)
            _copy_atomically(self.current_model, self._previous_directory / f"{number:05}.model")
        model_path.replace(self.current_model)

    def roll_back(self) -> None:
        """Restore the previous model, or remove the current one if there is no previous model."""
        if not self.current_model.exists():
            raise InputError(f"{self.current_model}: there is no model to roll back")
        _copy_atomically(self.current_model, self.refused_model)
        if previous_models := sorted(self._previous_directory.glob("*.model")):
            previous_models[-1].replace(self.current_model)
        else:
            self.current_model.unlink()


@contextmanager
def lock_recording(recording: Path) -> Iterator[None]:
    """Hide `recording` from the learner. The kernel releases the lock if this process is killed."""
    with _open_descriptor(recording) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def get_file_version(path: Path) -> tuple[int, int, int] | None:
    """Return a value that changes whenever the file `path` does, or None if it does not exist."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _is_locked_or_missing(recording: Path) -> bool:
    try:
        with _open_descriptor(recording) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError):
        return True
    return False


@contextmanager
def _open_descriptor(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _get_next_number(*directories: Path) -> int:
    """Return one more than the largest five-digit prefix of a name in `directories`."""
    names = (path.name for directory in directories for path in directory.glob("*"))
    numbers = (int(name[:5]) for name in names if re.match(r"\d{5}[_.]", name))
    return 1 + max(numbers, default=0)


def _copy_atomically(source: Path, target: Path) -> None:
    with write_atomically(target) as file:
        file.write(source.read_bytes())
