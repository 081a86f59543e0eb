"""The planner node: drives to goals with the current model by publishing cmd_vel."""

import logging
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from std_msgs.msg import Bool

from irl_planner.core.errors import InputError, IrlPlannerError
from irl_planner.core.motion import ZERO_VELOCITY, Rays
from irl_planner.core.paths import resample_path
from irl_planner.core.tick import Status, StopReason, Tick
from irl_planner.core.transforms import TransformError
from irl_planner.online.model_reloader import ModelReloader
from irl_planner.perception.messages import get_frame_id
from irl_planner.ros import topics
from irl_planner.ros.base_node import ERROR, OK, WARN, IrlNode
from irl_planner.ros.command_publisher import CommandPublisher
from irl_planner.ros.goals import GoalResult, GoalStatus, NavigationGoal
from irl_planner.ros.message_builders import make_header, make_path
from irl_planner.ros.sensor_subscriber import SensorSubscriber
from irl_planner.ros.visualization_publisher import VisualizationPublisher

if TYPE_CHECKING:
    from irl_planner.pipeline.navigator import Navigator

_LOG = logging.getLogger(__name__)

_SECTIONS = (
    "directory",
    "device",
    "topics",
    "frames",
    "robot",
    "sources",
    "planning",
    "control",
    "planner",
)
_THREAD_SWITCH_INTERVAL = 2e-4  # [s]
_WATCHDOG_PERIOD = 0.1  # [s] on the steady clock
_MAX_CLOCK_STALL_COUNT = 10  # consecutive watchdog periods without a change in ROS time
_MAX_TICK_INTERVAL = 5.0  # [s] of ROS time; a longer interval counts as a clock jump
_ABANDONED_PLAN_SPACING = 0.1  # [m]
_SHUTDOWN_MESSAGE = "the planner is shutting down"
_STALE_INPUT_REASONS = (StopReason.STALE_POSE, StopReason.STALE_SCAN)


class PlannerNode(IrlNode):
    """Runs the control loop. On any failure it publishes one zero command and then nothing."""

    def __init__(self) -> None:
        super().__init__("irl_planner", _SECTIONS)
        # The control tick releases the GIL in every kernel, and must reacquire it quickly.
        sys.setswitchinterval(_THREAD_SWITCH_INTERVAL)
        self._sensors = SensorSubscriber(self, self._on_rays)
        self._reloader = ModelReloader(self.settings, self._sensors.live_map)
        self._command_publisher = CommandPublisher(self, self._on_operator_command)
        self._visualization_publisher = VisualizationPublisher(self, self._reloader)

        self._goal: NavigationGoal | None = None
        self._goal_navigator: Navigator | None = None
        """The navigator that received `_goal`. The reloader may have replaced it since."""
        self._goal_state = OK, "idle"
        """The level and the first clause of the status."""
        self._is_shutting_down = False
        self._stale_since: float | None = None
        self._last_tick_time = 0.0
        self._last_watchdog_time = 0.0
        self._clock_stall_count = 0

        self._driving_publisher = self.create_publisher(
            Bool, topics.DRIVING_TOPIC, topics.LATCHED_QOS
        )
        self._driving_publisher.publish(Bool(data=False))
        self._abandoned_plan_publisher = self.create_publisher(Path, topics.ABANDONED_PLAN_TOPIC, 1)
        if self.settings.topics.goal:
            self.create_subscription(PoseStamped, self.settings.topics.goal, self._on_goal_pose, 1)
        self._action_servers = None
        if find_spec("nav2_msgs"):
            from irl_planner.ros.actions import Nav2ActionServers

            self._action_servers = Nav2ActionServers(
                self, self._sensors, self._get_navigator, self._start_goal
            )
        self.create_trigger_service("stop", self._stop_robot)
        self.create_trigger_service("confirm_clear", self._confirm_clear)
        self.add_clock_reset_callback(self._on_clock_reset)
        control_period = 1 / self.settings.control.controller_frequency
        self._control_timer = self.create_timer(control_period, self._run_control_tick)
        self.create_steady_timer(_WATCHDOG_PERIOD, self._run_watchdog)

    def get_diagnostic_values(self) -> dict[str, Any]:
        """Return the readiness, the active model and the command message type."""
        return {
            "ready": self._reloader.navigator is not None and not self._command_publisher.error,
            "model": self._reloader.model_name,
            "models_loaded": self._reloader.load_count,
            "cmd_vel_type": self._command_publisher.command_type,
        }

    def close(self) -> None:
        """Stop the robot and abort the active goal."""
        self._is_shutting_down = True
        self._abort_goal(_SHUTDOWN_MESSAGE)
        if self._action_servers is not None:
            self._action_servers.close()
        self._visualization_publisher.close()

    def _get_navigator(self) -> "Navigator":
        """Return the current navigator, or raise `InputError` with the reason why there is none."""
        if self._reloader.navigator is None:
            raise InputError(f"not ready: {self._get_not_ready_reason()}")
        return self._reloader.navigator

    def _start_goal(self, goal: NavigationGoal) -> None:
        """Start driving to `goal`. It preempts the active goal without stopping the robot."""
        navigator = self._get_navigator()
        if self._command_publisher.error:
            raise InputError(self._command_publisher.error)
        if self._is_shutting_down:
            raise InputError(_SHUTDOWN_MESSAGE)
        if self._command_publisher.is_operator_driving():
            raise InputError("the operator is driving; release the joystick first")
        if len(goal.poses) > 1:
            navigator.follow(goal.poses[:, :2], float(goal.poses[-1, 2]))
        else:
            navigator.set_goal(goal.poses[0])
        preempted_goal = self._goal
        self._goal = goal
        self._goal_navigator = navigator
        if preempted_goal is not None:
            preempted_goal.on_result(
                GoalResult(GoalStatus.ABORTED, "preempted by a new goal", "NONE")
            )
        else:
            self._stale_since = None
            self._driving_publisher.publish(Bool(data=True))
            self._set_goal_state(OK, "planning")

    def _finish_goal(self, result: GoalResult) -> None:
        """Stop the robot, and end the active goal, if there is one, with `result`."""
        self._command_publisher.publish_velocity(ZERO_VELOCITY)
        goal = self._goal
        self._goal = None
        if goal is None or self._goal_navigator is None:
            return
        self._goal_navigator.cancel()
        self._driving_publisher.publish(Bool(data=False))
        message = result.status.value
        if result.message:
            message += f": {result.message}"
        self._set_goal_state(WARN if result.status is GoalStatus.ABORTED else OK, message)
        goal.on_result(result)

    def _abort_goal(self, reason: str) -> None:
        self._finish_goal(GoalResult(GoalStatus.ABORTED, reason))

    def _stop_robot(self) -> str:
        self._abort_goal("~/stop was called")
        return "the robot has no goal"

    def _run_control_tick(self) -> None:
        goal = self._goal
        now = self.get_time()
        previous_tick_time = self._last_tick_time
        self._last_tick_time = now
        state = None
        tf_error = ""
        try:
            state = self._sensors.get_robot_state()
        except TransformError as error:
            tf_error = str(error)
        if goal is None or self._goal_navigator is None:
            if self._reloader.navigator is not None:
                # An idle navigator still needs the robot's state to register scans.
                self._reloader.navigator.tick(now, state)
        elif goal.is_cancel_requested():
            self._finish_goal(GoalResult(GoalStatus.CANCELED))
        elif previous_tick_time and now - previous_tick_time > _MAX_TICK_INTERVAL:
            self._abort_goal("the clock jumped forward")
        else:
            tick = self._goal_navigator.tick(now, state)
            self._command_publisher.publish_velocity(tick.command)
            self._update_goal(tick, now, tf_error)
            if state is not None and self._goal is goal:
                goal.on_progress(state, tick)

    def _update_goal(self, tick: Tick, now: float, tf_error: str) -> None:
        """Finish the goal or update the status, according to `tick`."""
        if tick.reason not in _STALE_INPUT_REASONS:
            self._stale_since = None
        elif self._stale_since is None:
            self._stale_since = now
        stale_duration = 0.0 if self._stale_since is None else now - self._stale_since
        if tick.status is Status.ARRIVED:
            self._finish_goal(GoalResult(GoalStatus.SUCCEEDED))
        elif tick.status is Status.FAILED or stale_duration > self.settings.planner.input_patience:
            self._finish_goal(GoalResult.from_tick(tick))
        elif tick.status is Status.DRIVING:
            if tick.message:
                self._set_goal_state(WARN, f"driving: {tick.message}")
            else:
                self._set_goal_state(OK, "driving")
        elif tick.reason is StopReason.PLANNING:
            self._set_goal_state(OK, "planning")
        elif tick.reason is not None:
            message = f"waiting: {tick.reason.value}"
            if tf_error:
                message += f" ({tf_error})"
            elif tick.reason is StopReason.BLIND_REGION:
                message += f" ({tick.message})"
            self._set_goal_state(WARN, message)

    def _run_watchdog(self) -> None:
        """Do the work that must continue while ROS time, and so the control tick, is paused."""
        self._reloader.reload_if_changed()
        if self._reloader.navigator is not None:
            self._sensors.footprint = self._reloader.navigator.footprint
        now = self.get_time()
        if now < self._last_watchdog_time:  # rclpy has no jump callback for the system clock
            self._on_clock_reset()
            self._control_timer.reset()
        if now == self._last_watchdog_time:
            self._clock_stall_count += 1
        else:
            self._clock_stall_count = 0
        self._last_watchdog_time = now
        if self._goal is not None:
            if self._goal.is_cancel_requested():
                self._finish_goal(GoalResult(GoalStatus.CANCELED))
            elif self._goal_navigator is not self._reloader.navigator:
                self._abort_goal("the new model has different robot settings")
            elif self._clock_stall_count >= _MAX_CLOCK_STALL_COUNT:
                self._command_publisher.publish_velocity(ZERO_VELOCITY)
                self._set_goal_state(WARN, "waiting: /clock is not advancing")
        self._update_status()

    def _on_goal_pose(self, message: Any) -> None:
        topic = self.resolve_topic_name(self.settings.topics.goal)
        subscribers = self.get_subscriptions_info_by_topic(topic)
        if any(info.node_name == "bt_navigator" for info in subscribers):
            _LOG.warning("ignoring the goal, because bt_navigator also subscribes to %s", topic)
            return
        try:
            poses = self._sensors.to_global_frame(get_frame_id(message), [message])
            self._start_goal(NavigationGoal(poses))
        except IrlPlannerError as error:
            self._set_goal_state(WARN, f"goal rejected: {error}")

    def _confirm_clear(self) -> str:
        self._get_navigator().confirm_clear()
        return "the unobserved space near the robot counts as free"

    def _on_rays(self, rays: Rays) -> None:
        if self._reloader.navigator is not None:
            self._reloader.navigator.observe(rays)

    def _on_operator_command(self, topic: str) -> None:
        abandoned_plan = None
        if self._goal is not None and self._goal_navigator is not None:
            abandoned_plan = self._goal_navigator.plan
        self._abort_goal(f"the operator took over on {topic}")
        if abandoned_plan is not None:
            header = make_header(self.get_time(), self.settings.frames.global_frame)
            points = resample_path(abandoned_plan.path, _ABANDONED_PLAN_SPACING)
            self._abandoned_plan_publisher.publish(make_path(header, points))

    def _on_clock_reset(self) -> None:
        self._abort_goal("the clock jumped backward")
        self._sensors.clear_stamped_data()
        self._last_watchdog_time = 0.0
        if self._reloader.navigator is not None:
            self._reloader.navigator.reset()

    def _get_not_ready_reason(self) -> str:
        if self._reloader.error_message:
            return self._reloader.error_message
        if self._sensors.live_map.is_empty:
            map_source = self.settings.topics.map or self.settings.topics.cloud
            return f"waiting for {self.resolve_topic_name(map_source)}"
        return "loading the model and compiling the kernels"

    def _set_goal_state(self, level: int, message: str) -> None:
        self._goal_state = level, message
        self._update_status()

    def _update_status(self) -> None:
        """Set the status to the goal state, followed by all current warnings."""
        level, message = self._goal_state
        reloader = self._reloader
        warnings = []
        if self._command_publisher.error:
            warnings.append(self._command_publisher.error)
        warnings.extend(self._sensors.errors.values())
        if reloader.navigator is None:
            level, message = WARN, f"not ready: {self._get_not_ready_reason()}"
        elif reloader.error_message:
            warnings.append(f"new model or map not activated: {reloader.error_message}")
        elif not reloader.model_name:
            warnings.append("no model yet, using the default clearance cost")
        if reloader.error_message:
            level = ERROR
        elif warnings:
            level = max(level, WARN)
        self.set_status(level, "; ".join([message, *warnings]))
