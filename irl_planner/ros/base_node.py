"""The base class and main loop of all nodes: parameters, diagnostics, timers and shutdown."""

import logging
import signal
import time
from collections.abc import Callable, Sequence
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType, JumpThreshold
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from irl_planner.config.node_settings import NodeSettings
from irl_planner.core.errors import IrlPlannerError
from irl_planner.online.workspace import Workspace
from irl_planner.ros.parameters import NodeParameters

_LOG = logging.getLogger(__name__)
_PACKAGE_LOG = logging.getLogger("irl_planner")  # the ancestor of every module's logger

# Status levels. They are `logging` levels, because a status is logged too.
OK = logging.INFO
WARN = logging.WARNING
ERROR = logging.ERROR
_DIAGNOSTIC_LEVELS = {
    OK: DiagnosticStatus.OK,
    WARN: DiagnosticStatus.WARN,
    ERROR: DiagnosticStatus.ERROR,
}

_DIAGNOSTICS_PERIOD = 1.0  # [s]
_SIGNAL_POLL_PERIOD = 0.05  # [s] maximum wait of the executor between checks for a signal
_SHUTDOWN_DELAY = 0.1  # [s] for DDS to send the last messages


class IrlNode(Node):
    """Base class of the nodes. All callbacks run on one thread."""

    def __init__(
        self, name: str, sections: Sequence[str], dynamic_sections: Sequence[str] = ()
    ) -> None:
        """Create the node and declare its parameters.

        Args:
            name: The node name.
            sections: The sections of `NodeSettings` to declare as ROS parameters.
            dynamic_sections: Those of `sections` that can be set while the node runs.
        """
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        _PACKAGE_LOG.handlers = [_RosoutHandler(self.get_logger())]
        self.parameters = NodeParameters(self, sections, dynamic_sections)
        self.workspace = Workspace(self.settings.directory)
        self._status = OK, "starting"
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._jump_handles: list[Any] = []
        self._diagnostics_publisher = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_steady_timer(_DIAGNOSTICS_PERIOD, self._publish_status)

    @property
    def settings(self) -> NodeSettings:
        """The current parameter values."""
        return self.parameters.settings

    def get_time(self) -> float:
        """Return the ROS time [s]."""
        return float(self.get_clock().now().nanoseconds * 1e-9)

    def create_steady_timer(self, period: float, callback: Callable[[], None]) -> Any:
        """Return a timer that calls `callback` every `period` [s], even while /clock is paused."""
        return self.create_timer(period, callback, clock=self._steady_clock)

    def add_clock_reset_callback(self, callback: Callable[[], None]) -> None:
        """Call `callback` whenever simulated time jumps backward."""
        threshold = JumpThreshold(
            min_forward=None, min_backward=Duration(nanoseconds=-1), on_clock_change=False
        )
        self._jump_handles.append(
            self.get_clock().create_jump_callback(threshold, post_callback=lambda _: callback())
        )

    def create_trigger_service(self, name: str, handler: Callable[[], str]) -> None:
        """Create the Trigger service ~/`name`.

        `handler` returns the response message. If it raises `IrlPlannerError` or `OSError`, the
        response is a failure with the error's message.
        """

        def handle_request(_: Any, response: Any) -> Any:
            try:
                response.message = handler()
                response.success = True
            except (IrlPlannerError, OSError) as error:
                response.message = str(error)
                _LOG.warning("%s: %s", name, error)
            return response

        self.create_service(Trigger, f"~/{name}", handle_request)

    def set_status(self, level: int, message: str) -> str:
        """Set the status, log and publish it if it has changed, and return `message`.

        `level` is `OK`, `WARN` or `ERROR`.
        """
        if (level, message) != self._status:
            self._status = level, message
            _LOG.log(level, "%s", message)
            self._publish_status()
        return message

    def get_diagnostic_values(self) -> dict[str, Any]:
        """Return the key-value pairs that are published with the status on /diagnostics."""
        return {}

    def close(self) -> None:
        """Clean up before the node is destroyed, whatever the cause. Publishers still work."""

    def _publish_status(self) -> None:
        level, message = self._status
        values = self.get_diagnostic_values()
        status = DiagnosticStatus(
            level=_DIAGNOSTIC_LEVELS[level],
            name=f"{self.get_namespace().rstrip('/')}/{self.get_name()}",
            message=message,
            hardware_id="none",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        diagnostics = DiagnosticArray(status=[status])
        diagnostics.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics_publisher.publish(diagnostics)


class _RosoutHandler(logging.Handler):
    """Forwards `logging` records to a node's ROS logger."""

    def __init__(self, ros_logger: Any) -> None:
        super().__init__()
        self._ros_logger = ros_logger
        self._last_messages: dict[str, str] = {}
        """By logger name."""

    def emit(self, record: logging.LogRecord) -> None:
        # The library repeats some messages, such as the selected device, at every map update.
        is_from_library = not record.name.startswith(f"{__package__}.")
        if is_from_library and self._last_messages.get(record.name) == record.getMessage():
            return
        self._last_messages[record.name] = record.getMessage()
        # rclpy allows only one severity per call site.
        if record.levelno >= ERROR:
            self._ros_logger.error(self.format(record))
        elif record.levelno >= WARN:
            self._ros_logger.warning(self.format(record))
        else:
            self._ros_logger.info(self.format(record))


def run_node(create_node: Callable[[], IrlNode]) -> int:
    """Spin the node that `create_node` returns until a signal or an error; return the exit code."""
    received_signals: list[int] = []
    # rclpy's signal handlers shut DDS down first, after which no stop command could be sent.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda number, _: received_signals.append(number))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    _PACKAGE_LOG.setLevel(logging.INFO)
    _PACKAGE_LOG.propagate = False
    try:
        node = create_node()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            while not received_signals:
                executor.spin_once(timeout_sec=_SIGNAL_POLL_PERIOD)
        finally:
            node.close()
            time.sleep(_SHUTDOWN_DELAY)
            node.destroy_node()
    except (IrlPlannerError, OSError) as error:
        _LOG.error("%s", error)
        return 1
    finally:
        rclpy.try_shutdown()
    return 0
