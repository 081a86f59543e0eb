"""The first run after installation: each command on a small input, with an empty kernel cache."""

from collections.abc import Iterator
from pathlib import Path

from commands.cases import SMALL, generate_inputs, list_commands, time_command, time_entry_points


def run_benchmark(device: str, data_directory: Path | None) -> Iterator[dict]:
    """Yield a row for each command, then one for the first call of each Python entry point."""
    with generate_inputs(SMALL) as directory:
        for index, (case, arguments) in enumerate(list_commands(directory, SMALL).items()):
            yield {"case": case, **time_command(arguments, directory / f"cache{index}")}
        for row in time_entry_points(directory, SMALL, directory / "cache"):
            yield {"case": row["case"], "ours_s": row["first_call_s"]}
