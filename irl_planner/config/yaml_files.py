"""Reading user-written YAML files."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from irl_planner.core.errors import InputError
from irl_planner.core.limits import YAML_BYTES


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the top-level mapping of the YAML file at `path`.

    The file is parsed as YAML 1.2, so `1e-3` is a number and a duplicate key is an error.
    """
    try:
        YAML_BYTES.check_amount(path.stat().st_size, path)
        content = YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; check the path") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{path}, line {mark.line + 1}" if mark else str(path)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(
            f"{location}: {problem}; expected 'key: value' lines in UTF-8, indented with spaces"
        ) from None
    if not isinstance(content, dict):
        actual = "nothing" if content is None else f"{content!r:.40}"
        raise InputError(f"{path}: expected 'key: value' lines, found {actual}")
    return content
