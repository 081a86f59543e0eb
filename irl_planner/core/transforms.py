"""A time-indexed tree of coordinate frames, like tf2's buffer, for bags and live nodes."""

import math
import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from irl_planner.core import poses
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import IrlPlannerError

CLOCK_RESET_THRESHOLD = 1.0
"""A stamp more than this [s] before the newest one indicates a clock reset, not a late message."""


class TransformError(IrlPlannerError):
    """Two frames are not connected, or their transform is unknown at the requested time."""


class Transform(NamedTuple):
    """The pose of frame `child` in frame `parent` at time `stamp` [s]."""

    parent: str
    child: str
    stamp: float
    pose: ArrayLike
    """(7,) as defined in `core.poses`."""


class _FrameLink(NamedTuple):
    """The history of one frame's pose in its parent frame."""

    parent: str
    stamps: Floats | None
    """(N,) increasing times [s], or None for a static link."""
    poses: Floats
    """(N, 7), or (7,) for a static link."""


_Chain = list[tuple[str, _FrameLink]]
"""Child frames with their links, in order from a frame toward the root."""


def normalise_frame_name(name: str) -> str:
    """Return `name` without surrounding whitespace and the leading slash that ROS 1 allowed."""
    return name.strip().lstrip("/")


class TransformTree:
    """Frames with one parent each, whose poses are interpolated in time. Thread-safe."""

    def __init__(self, cache_duration: float = math.inf) -> None:
        """Create an empty tree whose `add_transform` keeps `cache` [s] of each link's history."""
        self._cache_duration = cache_duration
        self._links: dict[str, _FrameLink] = {}
        self._lock = threading.Lock()

    def add_transform(self, transform: Transform, *, static: bool = False) -> bool:
        """Insert `transform` and return True, or return False if it is malformed.

        A `static` transform replaces the frame's previous link. A stamp that indicates a clock
        reset removes all dynamic links.
        """
        parent = normalise_frame_name(transform.parent)
        child = normalise_frame_name(transform.child)
        if not (parent and child and parent != child and poses.is_valid(transform.pose)):
            return False
        stamp = transform.stamp
        pose = poses.normalise_pose(transform.pose)
        with self._lock:
            link = self._links.get(child)
            if static:
                self._links[child] = _FrameLink(parent, None, pose)
            elif link is None or link.stamps is None or link.parent != parent:
                self._links[child] = _FrameLink(parent, np.array([stamp]), pose[None])
            elif stamp < link.stamps[-1] - CLOCK_RESET_THRESHOLD:
                self._links = self._get_static_links()
                self._links[child] = _FrameLink(parent, np.array([stamp]), pose[None])
            else:
                oldest, before = np.searchsorted(link.stamps, (stamp - self._cache_duration, stamp))
                after = np.searchsorted(link.stamps, stamp, side="right")
                self._links[child] = _FrameLink(
                    parent,
                    np.concatenate([link.stamps[oldest:before], [stamp], link.stamps[after:]]),
                    np.concatenate([link.poses[oldest:before], [pose], link.poses[after:]]),
                )
        return True

    def set_history(self, parent: str, child: str, stamps: Floats, history: Floats) -> None:
        """Replace the link from `child` to `parent`.

        `history` holds (N, 7) valid poses at the (N,) increasing `stamps` [s].
        """
        with self._lock:
            self._links[child] = _FrameLink(parent, stamps, poses.normalise_pose(history))

    def clear_dynamic(self) -> None:
        """Remove all links but the static ones, for example after a clock jump."""
        with self._lock:
            self._links = self._get_static_links()

    def get_frames(self) -> set[str]:
        """Return the names of all parent and child frames."""
        with self._lock:
            return {*self._links, *(link.parent for link in self._links.values())}

    def get_ancestors(self, frame: str) -> list[str]:
        """Return `frame` followed by its ancestors up to the root."""
        with self._lock:
            return self._trace_ancestors(normalise_frame_name(frame))

    def are_connected(self, target: str, source: str) -> bool:
        """Return whether the frames `target` and `source` have the same root."""
        return self.get_ancestors(target)[-1] == self.get_ancestors(source)[-1]

    def get_time_range(self, target: str, source: str) -> tuple[float, float]:
        """Return the interval [s] that all links between `target` and `source` cover.

        It is (-inf, inf) if all of them are static.
        """
        source_chain, target_chain = self._find_chains(target, source)
        link_stamps = [
            link.stamps for _, link in source_chain + target_chain if link.stamps is not None
        ]
        return (
            max((float(stamps[0]) for stamps in link_stamps), default=-math.inf),
            min((float(stamps[-1]) for stamps in link_stamps), default=math.inf),
        )

    def lookup_transform(
        self, target: str, source: str, stamp: ArrayLike | None = None, tolerance: float = 0.0
    ) -> Floats:
        """Return the (..., 7) pose of frame `source` in frame `target`.

        Args:
            target: The frame in which the pose is expressed.
            source: The frame whose pose is requested.
            stamp: (...,) times [s]. If None, each link gives its newest pose, so a correction
                that AMCL stamps in the future applies immediately.
            tolerance: How long [s] a link's first or last pose is held outside its history.

        Raises:
            TransformError: The frames are not connected, or a link does not cover `stamp`.
        """
        source_chain, target_chain = self._find_chains(target, source)
        times = None if stamp is None else np.asarray(stamp, float)
        pose = _compose_chain(source_chain, times, tolerance)
        if target_chain:
            target_pose = _compose_chain(target_chain, times, tolerance)
            pose = poses.compose_poses(poses.invert_pose(target_pose), pose)
        batch_shape = () if times is None else times.shape
        return np.array(np.broadcast_to(pose, (*batch_shape, 7)))

    def _get_static_links(self) -> dict[str, _FrameLink]:
        return {child: link for child, link in self._links.items() if link.stamps is None}

    def _trace_ancestors(self, frame: str) -> list[str]:
        """Follow the parents of `frame` to the root or to a cycle. The caller holds the lock."""
        frames = [frame]
        while (link := self._links.get(frames[-1])) and link.parent not in frames:
            frames.append(link.parent)
        return frames

    def _find_chains(self, target: str, source: str) -> tuple[_Chain, _Chain]:
        """Return the chains from `source` and from `target` to their lowest common ancestor."""
        with self._lock:
            source_frames = self._trace_ancestors(normalise_frame_name(source))
            target_frames = self._trace_ancestors(normalise_frame_name(target))
            ancestor = next((frame for frame in source_frames if frame in target_frames), None)
            if ancestor is None:
                raise TransformError(
                    f"no transform joins '{source_frames[0]}' (root '{source_frames[-1]}') to "
                    f"'{target_frames[0]}' (root '{target_frames[-1]}'); "
                    "check the frame names, /tf and /tf_static"
                )
            source_chain, target_chain = (
                [(frame, self._links[frame]) for frame in frames[: frames.index(ancestor)]]
                for frames in (source_frames, target_frames)
            )
            return source_chain, target_chain


def _compose_chain(chain: _Chain, times: Floats | None, tolerance: float) -> Floats:
    """Return the pose of the first child frame of `chain` in its last parent frame."""
    pose = None
    for child, link in chain:
        link_pose = _interpolate_link(child, link, times, tolerance)
        pose = link_pose if pose is None else poses.compose_poses(link_pose, pose)
    return np.array(poses.IDENTITY) if pose is None else pose


def _interpolate_link(
    child: str, link: _FrameLink, times: Floats | None, tolerance: float
) -> Floats:
    stamps = link.stamps
    if stamps is None:
        return link.poses
    if times is None:
        return np.asarray(link.poses[-1])
    is_outside = ~((times >= stamps[0] - tolerance) & (times <= stamps[-1] + tolerance))
    if is_outside.any():
        raise TransformError(
            f"the transform from '{link.parent}' to '{child}' is known from {stamps[0]:.2f} s to "
            f"{stamps[-1]:.2f} s, but was requested at {times[is_outside].flat[0]:.2f} s; "
            "check that it is published and uses the same clock"
        )
    after = np.minimum(np.searchsorted(stamps, times), len(stamps) - 1)
    before = np.maximum(after - 1, 0)
    fraction = (times - stamps[before]) / np.maximum(stamps[after] - stamps[before], 1e-9)
    return poses.interpolate_poses(
        link.poses[before], link.poses[after], np.asarray(fraction.clip(0, 1))
    )
