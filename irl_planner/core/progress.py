"""The callback through which long-running functions report their progress."""

from collections.abc import Callable

ProgressCallback = Callable[[str, int, int], None]
"""Called with the task's label, its completed steps and its total steps. It may raise to cancel."""


def ignore_progress(task: str, completed_steps: int, total_steps: int) -> None:
    """Discard a progress report. This is the default `Progress` callback."""
