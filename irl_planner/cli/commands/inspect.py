"""Show what a bag, scene, map, cloud or model contains, and what would be dropped and why."""

import argparse
import json
from collections.abc import Iterator, Mapping
from typing import Any

from irl_planner.cli.options import read_settings
from irl_planner.cli.progress_bar import open_progress_bar
from irl_planner.cli.sources import add_source_arguments

_MAX_INLINE_LIST_LENGTH = 80  # [characters]; a longer list is printed with one item per line
_JSON_ONLY_METADATA_KEYS = ("history", "trained_on", "track_digests")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `inspect` to `parser`."""
    add_source_arguments(
        parser, source_help="a map, a point cloud or a model; or bags, scenes and their directories"
    )
    parser.add_argument("--json", action="store_true", help="print the full report as JSON")


def run_command(arguments: argparse.Namespace) -> int:
    """Print the report on the sources and return 0."""
    from irl_planner.pipeline.inspection import inspect_sources

    settings = read_settings(arguments).sources_for_robot
    with open_progress_bar() as progress:
        report = inspect_sources(arguments.sources, arguments.map, settings, progress)
    if arguments.json:
        print(json.dumps(report, indent=1))
    else:
        print("\n".join(_format_lines(_summarise_report(report))))
    return 0


def _summarise_report(report: dict[str, Any]) -> dict[str, Any]:
    """Return `report` without the long lists that are useful only to programs."""
    if "sources" in report:
        template = "{path}: {demonstrations} demonstration(s), {demonstrated_m} of {driven_m} m"
        return {**report, "sources": [template.format_map(source) for source in report["sources"]]}
    if isinstance(metadata := report.get("metadata"), dict):
        summary = {
            key: value for key, value in metadata.items() if key not in _JSON_ONLY_METADATA_KEYS
        }
        return {**report, "metadata": summary}
    return report


def _format_lines(report: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in report.items():
        if isinstance(value, dict) and value:
            yield f"{indent}{key}:"
            yield from _format_lines(value, indent + "  ")
        elif isinstance(value, list) and len(_format_value(value)) > _MAX_INLINE_LIST_LENGTH:
            yield f"{indent}{key}:"
            yield from (f"{indent}  - {_format_value(item)}" for item in value)
        else:
            yield f"{indent}{key}: {_format_value(value)}"


def _format_value(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, dict):
        value = [f"{key} {_format_value(item)}" for key, item in value.items()]
    if isinstance(value, list):
        return ", ".join(map(_format_value, value)) or "none"
    text = f"{value:.9g}" if isinstance(value, float) else str(value)
    # Strings from a file may contain terminal escape sequences.
    return text if text.isprintable() else ascii(text)
