"""A terminal progress bar."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from irl_planner.core.progress import ProgressCallback


@contextmanager
def open_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a `Progress` callback that draws a bar on standard error, if that is a terminal."""
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    package_logger = logging.getLogger("irl_planner")
    with tqdm(disable=None, leave=False, delay=0.5) as bar, logging_redirect_tqdm([package_logger]):

        def update_bar(task: str, completed_steps: int, total_steps: int) -> None:
            if not bar.disable:
                bar.set_description(task, refresh=False)
                bar.total = total_steps
                bar.update(completed_steps - bar.n)

        yield update_bar
