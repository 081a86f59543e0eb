"""Parse the command line, run one command, and report a failure as one message."""

import argparse
import atexit
import gc
import logging
import os
import re
import sys
from collections.abc import Sequence
from typing import Protocol

import irl_planner
from irl_planner.cli.commands import (
    check_device,
    demo,
    drive,
    evaluate,
    export,
    inspect,
    plan,
    routes,
    train,
)
from irl_planner.core.errors import IrlPlannerError

_INTERRUPTED_EXIT_STATUS = 130  # 128 + SIGINT, as shells report it
_GC_THRESHOLD = 50_000  # net allocations between two garbage collections


class _CommandModule(Protocol):
    """The interface of a module in `cli.commands`."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...

    def run_command(self, arguments: argparse.Namespace) -> int: ...


_COMMANDS: dict[str, _CommandModule] = {
    "check-device": check_device,
    "demo": demo,
    "drive": drive,
    "evaluate": evaluate,
    "export": export,
    "inspect": inspect,
    "plan": plan,
    "routes": routes,
    "train": train,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run `irl-planner` with `argv`, or else with `sys.argv`, and return the exit status."""
    # torch and the kernels run alternately, so torch's idle threads must not busy-wait.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Garbage collection over torch's and Numba's objects, at import and at exit, takes a second.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    if argv is None:
        argv = sys.argv[1:]
    arguments = _build_parser().parse_args(_attach_negative_values(argv))

    handler = logging.StreamHandler()
    handler.addFilter(_DuplicateMessageFilter())
    package_logger = logging.getLogger(irl_planner.__name__)
    package_logger.setLevel(logging.INFO)
    package_logger.addHandler(handler)
    try:
        return _COMMANDS[arguments.command].run_command(arguments)
    except (IrlPlannerError, OSError) as error:
        print(f"irl-planner {arguments.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"irl-planner {arguments.command}: interrupted", file=sys.stderr)
        return _INTERRUPTED_EXIT_STATUS
    finally:
        package_logger.removeHandler(handler)


class _DuplicateMessageFilter(logging.Filter):
    """Drops repeated messages, such as the device that is logged for each of many maps."""

    def __init__(self) -> None:
        super().__init__()
        self._seen_messages: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        is_new = message not in self._seen_messages
        self._seen_messages.add(message)
        return is_new


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="irl-planner", description=irl_planner.__doc__)
    parser.add_argument("--version", action="version", version=irl_planner.__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        summary = str(command.__doc__).splitlines()[0]
        subparser = subparsers.add_parser(name, help=summary, description=command.__doc__)
        command.add_arguments(subparser)
    return parser


def _attach_negative_values(argv: Sequence[str]) -> list[str]:
    """Rewrite `--start -3.5,2` as `--start=-3.5,2`, as argparse parses the value as an option."""
    tokens: list[str] = []
    for token in argv:
        if tokens and re.fullmatch(r"--[\w-]+", tokens[-1]) and re.match(r"-[\d.]", token):
            tokens[-1] += f"={token}"
        else:
            tokens.append(token)
    return tokens
