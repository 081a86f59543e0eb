"""Entry point of all nodes: `ros2 run irl_planner NAME`, or `python -m irl_planner.ros NAME`."""

import os
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

from irl_planner.ros.nodes.registry import NODE_FACTORIES

_EXIT_TIMEOUT = 2.0  # [s] that background threads get to finish after the node has shut down


def main(name: str | None = None) -> int | str:
    """Run the node `name`, and return an exit status or an error message for `sys.exit`.

    `name` defaults to the file name of the executable.
    """
    name = name or Path(sys.argv[0]).stem
    if name not in NODE_FACTORIES:
        return f"unknown node '{name}'; expected one of: {', '.join(NODE_FACTORIES)}"
    if find_spec("rclpy") is None:
        return f"node '{name}' requires rclpy, which cannot be imported; source your ROS 2 setup"
    from irl_planner.ros.base_node import run_node

    exit_status = run_node(NODE_FACTORIES[name])
    # At exit, Python would join a thread that is compiling kernels, which can take minutes.
    exit_timer = threading.Timer(_EXIT_TIMEOUT, os._exit, [exit_status])
    exit_timer.daemon = True
    exit_timer.start()
    return exit_status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if len(sys.argv) > 1 else None))
