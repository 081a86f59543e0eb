"""The entry point of `python -m irl_planner`."""

import sys

from irl_planner.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
