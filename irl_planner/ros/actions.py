"""Action servers for Nav2's ComputePathToPose, FollowPath and NavigateToPose.

The fields of these actions differ between ROS distributions, so an optional field is set only if
it exists.
"""

import concurrent.futures
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import ComputePathToPose, FollowPath, NavigateToPose
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError, IrlPlannerError
from irl_planner.core.motion import Pose, RobotState
from irl_planner.core.plan import Plan
from irl_planner.core.tick import Tick
from irl_planner.core.transforms import TransformError
from irl_planner.perception.messages import get_frame_id
from irl_planner.ros.base_node import IrlNode
from irl_planner.ros.goals import GoalResult, GoalStatus, NavigationGoal
from irl_planner.ros.message_builders import make_duration, make_header, make_path, make_pose
from irl_planner.ros.sensor_subscriber import SensorSubscriber

if TYPE_CHECKING:
    from irl_planner.pipeline.navigator import Navigator

_FEEDBACK_PERIOD = 0.2  # [s] minimum interval between feedback messages
_RESULT_TIMEOUT = 30  # [s] for which a client can request the result of a finished goal
_SHUTDOWN_SPIN_COUNT = 10  # executor iterations that deliver the last results
_SHUTDOWN_SPIN_TIMEOUT = 0.01  # [s] per iteration

_GoalHandler = Callable[[Any, Any], Awaitable[GoalResult]]
"""Executes a goal, given its goal handle and the result message to fill in."""


class Nav2ActionServers:
    """Serves the three actions.

    Each goal runs as a coroutine on the node's single thread, so none blocks the control tick.
    """

    def __init__(
        self,
        node: IrlNode,
        sensors: SensorSubscriber,
        get_navigator: Callable[[], "Navigator"],
        start_goal: Callable[[NavigationGoal], None],
    ) -> None:
        """Create the action servers.

        Args:
            node: The node that hosts the servers.
            sensors: Provides the robot's pose and transforms requests to the global frame.
            get_navigator: Returns the current navigator, or raises `InputError` if there is none.
            start_goal: Starts driving to a goal, or raises `IrlPlannerError` to reject it.
        """
        self._node = node
        self._sensors = sensors
        self._get_navigator = get_navigator
        self._start_goal = start_goal
        self._global_frame = node.settings.frames.global_frame
        self._planning_executor = concurrent.futures.ThreadPoolExecutor(1)
        self._pending_plans: list[tuple[concurrent.futures.Future[Plan], Future]] = []
        """Each planning job, oldest first, with the rclpy future that its coroutine awaits."""
        self._plan_finished_guard = node.create_guard_condition(self._resume_finished_plans)
        self._last_feedback_stamp = -math.inf
        self._servers = [
            self._create_server(ComputePathToPose, "compute_path_to_pose", self._compute_path),
            self._create_server(FollowPath, "follow_path", self._follow_path),
            self._create_server(NavigateToPose, "navigate_to_pose", self._navigate_to_pose),
        ]

    def close(self) -> None:
        """Deliver pending results and destroy the servers, which keep the node in the ROS graph."""
        for _ in range(_SHUTDOWN_SPIN_COUNT):
            self._node.executor.spin_once(timeout_sec=_SHUTDOWN_SPIN_TIMEOUT)
        for server in self._servers:
            server.destroy()

    def _create_server(self, action_type: Any, name: str, handler: _GoalHandler) -> ActionServer:
        return ActionServer(
            self._node,
            action_type,
            self._node.settings.planner.action_prefix + name,
            partial(self._execute_goal, action_type, handler),
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            result_timeout=_RESULT_TIMEOUT,
        )

    async def _execute_goal(self, action_type: Any, handler: _GoalHandler, goal_handle: Any) -> Any:
        result_message = action_type.Result()
        try:
            result = await handler(goal_handle, result_message)
        except IrlPlannerError as error:
            result = GoalResult.from_error(error)
        if goal_handle.is_cancel_requested:
            goal_handle.canceled()
        elif result.status is GoalStatus.SUCCEEDED:
            goal_handle.succeed()
        else:
            error_code = _get_error_code(action_type, result.error_name)
            _set_existing_fields(result_message, error_code=error_code, error_msg=result.message)
            goal_handle.abort()
        return result_message

    async def _compute_path(self, goal_handle: Any, result_message: Any) -> GoalResult:
        start_time = time.monotonic()
        request = goal_handle.request
        if getattr(request, "viapoints", None):
            raise InputError("'viapoints' is not supported; request one path per segment")
        goal = self._to_global_frame(request.goal)[0]
        start = self._to_global_frame(request.start)[0] if request.use_start else self._get_pose()
        job = self._planning_executor.submit(self._get_navigator().planner.plan, start, goal)
        job_finished = Future(executor=self._node.executor)
        self._pending_plans.append((job, job_finished))
        job.add_done_callback(lambda _: self._plan_finished_guard.trigger())
        await job_finished
        header = make_header(self._node.get_time(), self._global_frame)
        result_message.path = make_path(header, job.result().path, goal[2])
        result_message.planning_time = make_duration(time.monotonic() - start_time)
        return GoalResult(GoalStatus.SUCCEEDED)

    async def _follow_path(self, goal_handle: Any, _: Any) -> GoalResult:
        def make_feedback(state: RobotState, tick: Tick) -> Any:
            feedback = FollowPath.Feedback()
            _set_existing_fields(
                getattr(feedback, "tracking_feedback", feedback),
                distance_to_goal=float(tick.remaining),
                speed=math.hypot(*tick.command[:2]),
            )
            return feedback

        path = goal_handle.request.path
        try:
            poses = self._sensors.to_global_frame(get_frame_id(path), path.poses)
        except InputError as error:
            return GoalResult(GoalStatus.ABORTED, f"invalid path: {error}", "INVALID_PATH")
        return await self._drive_to_goal(goal_handle, poses, make_feedback)

    async def _navigate_to_pose(self, goal_handle: Any, _: Any) -> GoalResult:
        start_time = self._node.get_time()

        def make_feedback(state: RobotState, tick: Tick) -> Any:
            header = make_header(state.stamp, self._global_frame)
            remaining_time = tick.remaining / self._get_navigator().resolved_settings.robot.vx_max
            return NavigateToPose.Feedback(
                current_pose=PoseStamped(header=header, pose=make_pose(state.pose)),
                navigation_time=make_duration(self._node.get_time() - start_time),
                estimated_time_remaining=make_duration(remaining_time),
                distance_remaining=float(tick.remaining),
            )

        poses = self._to_global_frame(goal_handle.request.pose)
        return await self._drive_to_goal(goal_handle, poses, make_feedback)

    async def _drive_to_goal(
        self, goal_handle: Any, poses: Floats, make_feedback: Callable[[RobotState, Tick], Any]
    ) -> GoalResult:
        def publish_feedback(state: RobotState, tick: Tick) -> None:
            if abs(state.stamp - self._last_feedback_stamp) >= _FEEDBACK_PERIOD:
                self._last_feedback_stamp = state.stamp
                goal_handle.publish_feedback(make_feedback(state, tick))

        if goal_handle.is_cancel_requested:
            return GoalResult(GoalStatus.CANCELED)
        result_future = Future(executor=self._node.executor)
        self._start_goal(
            NavigationGoal(
                poses,
                on_result=result_future.set_result,
                on_progress=publish_feedback,
                is_cancel_requested=lambda: goal_handle.is_cancel_requested,
            )
        )
        result: GoalResult = await result_future
        return result

    def _to_global_frame(self, pose_stamped: Any) -> Floats:
        """Return `pose_stamped` as a (1, 3) array of x, y [m] and yaw [rad]."""
        return self._sensors.to_global_frame(get_frame_id(pose_stamped), [pose_stamped])

    def _get_pose(self) -> Pose:
        """Return the robot's pose, or raise `TransformError` if it is stale."""
        state = self._sensors.get_robot_state()
        age = self._node.get_time() - state.stamp
        timeout = self._node.settings.control.pose_timeout
        if age > timeout:
            raise TransformError(
                f"the robot's pose is {age:.1f} s old, which exceeds control.pose_timeout "
                f"({timeout:g} s); check /tf"
            )
        return state.pose

    def _resume_finished_plans(self) -> None:
        """Resume, on the node's thread, the coroutines whose planning job has finished."""
        while self._pending_plans:
            job, job_finished = self._pending_plans[0]
            if not job.done():
                break
            del self._pending_plans[0]
            job_finished.set_result(None)


def _set_existing_fields(message: Any, **fields: Any) -> None:
    for name, value in fields.items():
        if hasattr(message, name):
            setattr(message, name, value)


def _get_error_code(action_type: Any, error_name: str) -> int:
    """Return the value of the constant `error_name`, else that of UNKNOWN, else 0."""
    action_types = [action_type]
    if action_type is NavigateToPose:
        # Nav2's navigator also forwards the error codes of its planner and its controller.
        action_types += [ComputePathToPose, FollowPath]
    for name in (error_name, "UNKNOWN"):
        for candidate_type in action_types:
            code: int | None = getattr(candidate_type.Result, name, None)
            if code is not None:
                return code
    return 0
