"""Commands and Python entry points with their kernels compiled, on inputs of three sizes.

The peer of the first row, the small `plan`, is `python -c "import torch"`.
"""

from collections.abc import Iterator
from pathlib import Path

from commands.cases import (
    SIZES,
    SMALL,
    generate_inputs,
    list_commands,
    time_command,
    time_entry_points,
    time_python,
)


def run_benchmark(device: str, data_directory: Path | None) -> Iterator[dict]:
    """Yield a row for each command and each Python entry point, at each size."""
    with generate_inputs(*SIZES) as directory:
        for arguments in list_commands(directory, SMALL).values():
            time_command(arguments)  # compiles the kernels
        import_metrics, _ = time_python(["-c", "import torch"])
        peer_metrics = {"peer": "import torch", "peer_s": import_metrics["ours_s"]}
        for size in SIZES:
            for case, arguments in list_commands(directory, size).items():
                yield {"case": case, **time_command(arguments), **peer_metrics}
                peer_metrics = {}
            yield from time_entry_points(directory, size)
