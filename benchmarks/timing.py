"""Interleaved timing, so that a busy or throttled machine slows all implementations equally."""

import statistics
import time
from collections.abc import Callable, Mapping


def time_interleaved(
    functions: Mapping[str, Callable[[], object]], min_seconds: float = 2.0, min_rounds: int = 3
) -> dict[str, float]:
    """Return the median wall time [s] of each of `functions`, by name.

    After one untimed call of each, the functions are called in turn for at least `min_seconds`
    and `min_rounds`. A function that uses a GPU must synchronise with it before returning.
    """
    for function in functions.values():
        function()
    durations: dict[str, list[float]] = {name: [] for name in functions}
    round_count = 0
    end_time = time.perf_counter() + min_seconds
    while round_count < min_rounds or time.perf_counter() < end_time:
        for name, function in functions.items():
            start_time = time.perf_counter()
            function()
            durations[name].append(time.perf_counter() - start_time)
        round_count += 1
    return {name: statistics.median(samples) for name, samples in durations.items()}
