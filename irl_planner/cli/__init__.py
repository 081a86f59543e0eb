"""The `irl-planner` command-line interface."""
