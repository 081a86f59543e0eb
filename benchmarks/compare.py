"""Compare the learning methods: run the studies in studies/, and write their tables and plots.

A study is a module that defines `run_study(seed_count, data_directory, output_directory)`. That
function returns Markdown tables and may write OUT/NAME.png. The results of finished trials are
cached in OUT/runs; delete that directory after a change to the code.
"""

import argparse
import os
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
sys.path.insert(1, str(REPOSITORY))

# Times are CPU seconds, which spinning threads would inflate. The libraries read these variables
# when they are imported.
os.environ.update(
    OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", NUMBA_NUM_THREADS="1"
)

from studies import (  # noqa: E402
    estimators,
    horizon,
    methods,
    noise,
    objectworld,
    route_graphs,
    tree,
)

STUDIES = {
    "methods": methods.run_study,
    "estimators": estimators.run_study,
    "tree": tree.run_study,
    "noise": noise.run_study,
    "horizon": horizon.run_study,
    "objectworld": objectworld.run_study,
    "route_graphs": route_graphs.run_study,
}


def main() -> None:
    study_names = ", ".join(STUDIES)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "studies", nargs="*", metavar="STUDY", help=f"any of {study_names} (default: all)"
    )
    parser.add_argument("--seeds", type=int, default=5, help="number of seeds")
    parser.add_argument("--data", type=Path, help="directory that contains demos/social")
    parser.add_argument(
        "--out", type=Path, default=REPOSITORY / "build/studies", help="output directory"
    )
    arguments = parser.parse_args()
    if unknown_names := set(arguments.studies) - set(STUDIES):
        parser.error(f"unknown study '{min(unknown_names)}'; expected one of {study_names}")
    if arguments.seeds < 1:
        parser.error(f"--seeds is {arguments.seeds}; expected at least 1")
    if arguments.data and not (arguments.data / "demos/social").is_dir():
        parser.error(f"--data {arguments.data} has no subdirectory demos/social")

    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.studies or STUDIES:
        tables = STUDIES[name](arguments.seeds, arguments.data, arguments.out)
        (arguments.out / f"{name}.md").write_text(tables + "\n")
        print(f"## {name}\n\n{tables}\n", flush=True)


if __name__ == "__main__":
    main()
