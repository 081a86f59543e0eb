"""Command-line options that several commands share."""

import argparse
import math
from collections.abc import Callable, Iterable
from pathlib import Path

from irl_planner.config.settings import Settings, load_settings
from irl_planner.core.errors import InputError

_SETTING_PREFIX = "setting:"  # marks the argparse destinations that override a setting


def add_setting_arguments(parser: argparse.ArgumentParser, *setting_names: str) -> None:
    """Add `--config` to `parser`, and a flag for each of the dotted `setting_names`.

    The flag is the last component of the name: `robot.robot_radius` becomes `--robot-radius`.
    """
    parser.add_argument(
        "--config", type=Path, metavar="YAML", help="settings file; flags override it"
    )
    settings = {name: (default, metadata) for name, default, metadata in Settings().iter_settings()}
    for name in setting_names:
        default, metadata = settings[name]
        field_name = name.rpartition(".")[2]
        is_repeatable = isinstance(default, tuple)
        help_text = metadata["description"]
        if default not in ("", ()):
            help_text += f" (default: {default})"
        parser.add_argument(
            f"--{field_name.replace('_', '-')}",
            dest=_SETTING_PREFIX + name,
            type=str if is_repeatable else type(default),
            action="append" if is_repeatable else "store",
            metavar="|".join(metadata["choices"]) or field_name.upper(),
            help=help_text,
        )


def read_settings(arguments: argparse.Namespace, **training_defaults: str) -> Settings:
    """Return the settings that `--config` and the flags in `arguments` specify.

    The `training_defaults` replace the built-in defaults, so the file and the flags override them.
    """
    overrides = {
        name.removeprefix(_SETTING_PREFIX): value
        for name, value in vars(arguments).items()
        if name.startswith(_SETTING_PREFIX) and value is not None
    }
    base = Settings().with_overrides({"training": training_defaults})
    return load_settings(arguments.config, overrides, base)


def check_output_paths(
    output_paths: Iterable[Path | None], input_paths: Iterable[Path | None]
) -> None:
    """Raise an `InputError` if one of `output_paths` is repeated or is among `input_paths`."""
    used_paths = {path.resolve() for path in input_paths if path}
    for output_path in filter(None, output_paths):
        if output_path.resolve() in used_paths:
            raise InputError(
                f"output {output_path} is also an input or another output, and would be "
                "overwritten; choose another path"
            )
        used_paths.add(output_path.resolve())


def make_coordinate_parser(pattern: str) -> Callable[[str], tuple[float, ...]]:
    """Return an argparse type for one finite number per name in `pattern`, such as "X,Y"."""
    expected_count = len(pattern.split(","))

    def parse_coordinates(text: str) -> tuple[float, ...]:
        try:
            numbers = tuple(float(token) for token in text.split(","))
        except ValueError:
            numbers = ()
        if len(numbers) != expected_count or not all(map(math.isfinite, numbers)):
            raise argparse.ArgumentTypeError(
                f"'{text}' is not {pattern}; expected {expected_count} finite numbers"
            )
        return numbers

    return parse_coordinates
