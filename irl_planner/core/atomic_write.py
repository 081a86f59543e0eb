"""Atomic file replacement: readers see the old or the new content, never a partial file."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from irl_planner.core.errors import InputError


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block exits without an exception.

    Missing parent directories are created. An `OSError` is raised as an `InputError`.
    """
    target_path = path.resolve()  # replace the target of a symbolic link, not the link
    temporary_path = target_path.parent / f".{target_path.name}.{uuid.uuid4().hex[:8]}.partial"
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            with path.open("wb") as file:
                yield file
            return
        target_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary_path.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(target_path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written: {error.strerror}; choose another path"
        ) from None
