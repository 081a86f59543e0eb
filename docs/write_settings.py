"""Generate docs/settings.md from the settings dataclasses and print it."""

import itertools
import json
import sys
from collections.abc import Mapping
from typing import Any

from irl_planner.config.node_settings import NodeSettings
from irl_planner.config.settings import Settings

INTRODUCTION = """\
# Settings

`--config FILE.yaml` sets any of these, and a flag overrides the file. An unknown key is an error.
In Python, pass `load_settings("FILE.yaml")`. On ROS each is a parameter with its dotted name.
A model [replaces the defaults](learning.md#the-stored-robot) of the `robot` section.

```yaml
robot:
  robot_radius: 0.25
  vx_max: 0.4
training:
  method: learch
```

This page is the output of `python docs/write_settings.py`.
"""


def format_row(name: str, default: Any, metadata: Mapping[str, Any]) -> str:
    """Return the Markdown table row of the setting with the dotted `name`."""
    description = metadata["description"]
    if metadata["choices"]:
        description += f". One of: {', '.join(metadata['choices'])}"
    description = description.replace("|", r"\|")
    return f"| `{name.rpartition('.')[2]}` | `{json.dumps(default)}` | {description} |"


def format_page() -> str:
    """Return the Markdown page, with one table per section and the top-level settings first."""
    common_names = {name for name, _, _ in Settings().iter_settings()}
    entries = sorted(NodeSettings().iter_settings(), key=lambda entry: "." in entry[0])
    lines = [INTRODUCTION]
    for section, group in itertools.groupby(entries, key=lambda entry: entry[0].rpartition(".")[0]):
        section_entries = list(group)
        first_name, _, _ = section_entries[0]
        suffix = "" if first_name in common_names else " (nodes only)"
        lines.append(f"## {section or 'General'}{suffix}\n")
        lines += ["| setting | default | description |", "|---|---|---|"]
        lines += [format_row(*entry) for entry in section_entries]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    sys.stdout.write(format_page())
