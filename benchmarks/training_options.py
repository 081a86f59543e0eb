"""The command-line options of the scripts that train a model for several seeds."""

import argparse


def add_training_options(parser: argparse.ArgumentParser) -> None:
    """Add --seeds, --model and --method to `parser`."""
    parser.add_argument("--seeds", type=int, default=3, help="number of training seeds")
    parser.add_argument("--model", help="cost model, as for `irl-planner train`")
    parser.add_argument("--method", help="learning method, as for `irl-planner train`")


def get_training_overrides(arguments: argparse.Namespace) -> dict[str, str]:
    """Return the keywords for `train` that the parsed `arguments` set."""
    options = {"model": arguments.model, "method": arguments.method}
    return {key: value for key, value in options.items() if value}
