"""Records a stream of serialised messages, with one bag per demonstration."""

import math
import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from irl_planner.core.errors import InputError, IrlPlannerError
from irl_planner.io.bags.writer import BagWriter
from irl_planner.online.workspace import Workspace, lock_recording
from irl_planner.training.takeovers import is_takeover

CLOUD_TOPIC = "/points"
"""The topic of point clouds in a recording."""

_LEAD_IN_DURATION = 1.0  # [s] buffered before a recording starts, because motion is detected late
_MAX_LEAD_IN_MESSAGES = 10_000
_POSE_TIMEOUT = 10.0  # [s] without a pose, beyond which the time counts as standstill
_MOTION_THRESHOLD = 0.05  # [m], above the pose jitter of a stationary robot


class SerializedMessage(NamedTuple):
    """One ROS message in its serialised form."""

    topic: str
    type_name: str
    stamp: float
    """Time of receipt [s]."""
    data: bytes
    latched: bool = False


class MotionMonitor:
    """Tracks the distance that the robot has travelled, and the time of its last motion."""

    def __init__(self) -> None:
        self.distance = 0.0
        """Total distance travelled [m]."""
        self.last_motion_time = -math.inf
        """Time [s] of the last motion."""
        self._last_pose_time = -math.inf
        self._frame = ""
        self._reference_position = (0.0, 0.0)

    def update_position(self, now: float, frame: str, position: tuple[float, float]) -> None:
        """Record `position` [m] in `frame` at time `now` [s]. A change of frame is not motion."""
        if frame != self._frame:
            self._frame = frame
            self._reference_position = position
            return
        self._last_pose_time = now
        displacement = math.dist(position, self._reference_position)
        if displacement >= _MOTION_THRESHOLD:
            self._reference_position = position
            self.last_motion_time = now
            self.distance += displacement

    def get_standstill_time(self, now: float) -> float:
        """Return for how long [s] the robot has been observed stationary, at time `now` [s].

        A short interval without poses does not count, because they may still be queued.
        """
        return max(self._last_pose_time, now - _POSE_TIMEOUT) - self.last_motion_time

    def reset(self) -> None:
        """Treat the robot as stationary at the next position that is reported."""
        self._frame = ""
        self.last_motion_time = -math.inf
        self._last_pose_time = -math.inf


class BagRecorder:
    """Writes messages to the open recording, and buffers those that the next one starts with."""

    def __init__(self, workspace: Workspace) -> None:
        self.path: Path | None = None
        """Directory of the open recording."""
        self.last_path: Path | None = None
        """Directory of the last saved recording, until it is discarded."""
        self._workspace = workspace
        self._latched: dict[str, SerializedMessage] = {}
        self._lead_in: deque[SerializedMessage] = deque(maxlen=_MAX_LEAD_IN_MESSAGES)
        self._writer: BagWriter | None = None
        self._exit_stack = ExitStack()

    def add_message(self, message: SerializedMessage) -> None:
        """Record or buffer `message`. Each recording starts with the newest latched messages."""
        if message.latched:
            self._latched[message.topic] = message
        elif self.path is None:
            self._lead_in.append(message)
            while self._lead_in[0].stamp < message.stamp - _LEAD_IN_DURATION:
                self._lead_in.popleft()
        self._write_message(message)

    def clear_lead_in(self) -> None:
        """Drop the buffered messages, so that the next recording does not start with them."""
        self._lead_in.clear()

    def start_recording(self, now: float) -> None:
        """Open a recording at time `now` [s], and write the latched and buffered messages to it."""
        if self.path is not None:
            raise InputError(f"already recording {self.path}; stop or discard it first")
        self.path = self._workspace.make_recording_path()
        try:
            self._writer = BagWriter(self.path)
        except IrlPlannerError:
            shutil.rmtree(self.path, ignore_errors=True)
            self.path = None
            raise
        self._exit_stack.enter_context(lock_recording(self.path))
        self._exit_stack.callback(self._writer.close)
        start_time = self._lead_in[0].stamp if self._lead_in else now
        for message in self._latched.values():
            self._write_message(message._replace(stamp=start_time))
        for message in self._lead_in:
            self._write_message(message)
        self.clear_lead_in()

    def flush(self) -> None:
        """Write pending messages to disk, so that they survive if the process is killed."""
        if self._writer is not None:
            with self._stop_on_error():
                self._writer.flush()

    def stop_recording(self) -> Path:
        """Close the open recording, and return its directory."""
        if self.path is None:
            raise InputError("not recording; start a recording first")
        self.last_path = self.path
        self.path = None
        self._writer = None
        self._exit_stack.close()
        return self.last_path

    def delete_recording(self) -> None:
        """Close the open recording and delete it permanently."""
        previous_path = self.last_path
        deleted_path = self.stop_recording()
        # A discard request after a takeover refers to the takeover, never to the earlier recording.
        self.last_path = None if is_takeover(deleted_path) else previous_path
        shutil.rmtree(deleted_path)

    def discard_recording(self) -> Path:
        """Move the open recording, or else the last one, to discarded/, and return its new path."""
        if self.path is not None:
            self.stop_recording()
        if self.last_path is None:
            raise InputError("nothing to discard; move older recordings manually")
        path = self.last_path
        self.last_path = None
        return self._workspace.discard_recording(path)

    def _write_message(self, message: SerializedMessage) -> None:
        if self._writer is not None:
            topic, type_name, stamp, data, latched = message
            with self._stop_on_error():
                self._writer.write_raw(topic, type_name, stamp, data, latched=latched)

    @contextmanager
    def _stop_on_error(self) -> Iterator[None]:
        """Close the recording if a write fails. It keeps the messages that were written."""
        try:
            yield
        except IrlPlannerError:
            with suppress(IrlPlannerError):
                self.stop_recording()
            raise
