"""The model file format: a zip archive of model.json and .npy arrays, without any pickle."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.errors import InputError

FORMAT = "irl_planner model"
"""The value of 'format' in model.json."""
VERSION = 1
"""The format version that is written, and the newest that can be read."""

_METADATA_FILE = "model.json"  # the first member of the archive
_MAX_UNCOMPRESSED_BYTES = 8 << 30
_ZIP_HEADER_BYTES = 30  # a member's local header, which its name follows


def write_model_file(
    path: Path, description: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> None:
    """Write `description` as model.json and `arrays` as .npy members, atomically, to `path`.

    Equal arguments give identical bytes.
    """
    metadata_json = json.dumps({"format": FORMAT, "version": VERSION, **description}, indent=1)
    with (
        write_atomically(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        with archive.open(_METADATA_FILE, "w") as member:
            member.write(metadata_json.encode())
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def is_model_file(path: Path) -> bool:
    """Return whether `path` starts with a model file's header. The rest may still be corrupt."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(_ZIP_HEADER_BYTES + len(_METADATA_FILE))
    return header.startswith(b"PK") and header.endswith(_METADATA_FILE.encode())


def check_model_destination(path: Path) -> None:
    """Raise `InputError` if a model cannot be written to `path` or would overwrite other data.

    Call it before training, so that a bad path fails early.
    """
    if path.is_dir():
        raise InputError(f"{path} is a directory; expected a file path, such as {path / 'model'}")
    if path.is_file() and path.stat().st_size and not is_model_file(path):
        raise InputError(f"{path} exists and is not a model; remove it or choose another path")
    ancestor = next(parent for parent in path.absolute().parents if parent.exists())
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
        raise InputError(f"{path}: {ancestor} is not a writable directory; choose another path")


def read_metadata(path: Path) -> dict[str, Any]:
    """Return the contents of model.json in the model file at `path`, after checking its format."""
    with translate_read_errors(path), zipfile.ZipFile(path) as archive:
        byte_count = sum(member.file_size for member in archive.infolist())
        if byte_count > _MAX_UNCOMPRESSED_BYTES:
            raise ValueError(
                f"the uncompressed size is {byte_count:,} bytes; "
                f"expected at most {_MAX_UNCOMPRESSED_BYTES >> 30} GiB"
            )
        description = dict(json.loads(archive.read(_METADATA_FILE)))
        file_format = get_required_value(description, "format")
        if file_format != FORMAT:
            raise ValueError(f"model.json: 'format' is {file_format!r}; expected {FORMAT!r}")
        version = get_required_value(description, "version")
        if version > VERSION:
            raise InputError(
                f"{path}: model.json: 'version' is {version}, newer than version {VERSION} "
                "that this irl_planner reads; upgrade irl_planner"
            )
        return description


def get_required_value(entries: Mapping[str, Any], key: str) -> Any:
    """Return `entries[key]` for an object of model.json; raise `ValueError` if it is missing."""
    if key not in entries:
        raise ValueError(f"model.json: the required key {key!r} is missing")
    return entries[key]


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Return the arrays in the model file at `path` by name, after checking they are finite."""
    with translate_read_errors(path), np.load(path, allow_pickle=False) as archive:
        arrays = {name: archive[name] for name in archive.files if name != _METADATA_FILE}
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise ValueError(f"array '{name}' contains NaN or inf; expected finite values")
        return arrays


def select_by_prefix(arrays: dict[str, NDArray[Any]], prefix: str) -> dict[str, NDArray[Any]]:
    """Return the `arrays` whose names start with `prefix`, with that prefix removed."""
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert I/O, decompression and validation errors into an `InputError` that names `path`."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"{path}: cannot be read as a model: {error.strerror or error}; "
            "expected the file that `irl-planner train --out` wrote"
        ) from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        single_line_cause = " ".join(str(error).split())
        raise InputError(
            f"{path} is corrupt or not a model ({single_line_cause}); restore it or train again"
        ) from None
