"""Selection of the robot's pose among all TF links and pose topics of a bag."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from irl_planner.config.sources import SourceSettings
from irl_planner.core import poses
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.core.paths import TIME, YAW, compute_path_length
from irl_planner.core.transforms import TransformTree, normalise_frame_name
from irl_planner.datasets.bags import frames
from irl_planner.datasets.bags.contents import POSE, STAMP, PoseKey, PoseTables
from irl_planner.io.bags.decoding import ODOMETRY, TF
from irl_planner.io.bags.files import normalise_topic_name

_MIN_MOTION_EXTENT = 0.2  # [m] in x or y that a series must span to count as moving
_NON_ROBOT_TOPIC = re.compile(
    "goal|initial|target|waypoint|setpoint|lookahead|carrot|person|people|human|object|aruco", re.I
)
_HOLD_EPSILON = 1e-4  # [s] before the next localisation correction at which the previous one ends

# Comparison of the motion of two tracks, step by step.
_COMPARISON_PERIOD = 2.0  # [s] per step
_COMPARISON_QUANTILE = 0.8  # fraction of the steps that must agree
_RELATIVE_STEP_TOLERANCE = 0.3  # fraction of the mean step
_ABSOLUTE_STEP_TOLERANCE = 0.05  # [m] or [rad]


@dataclass(frozen=True)
class PoseSource:
    """The robot's pose over time, and its transform tree, in one clock segment of a bag."""

    tree: TransformTree
    base_frame: str
    odom_frame: str
    """The frame in which the robot's pose is measured and is continuous."""
    track: Floats
    """(N, 4) x, y [m], unwrapped yaw [rad] and time [s] of `base_frame` in `odom_frame`."""
    namespace: str
    """The namespace of the robot's topics."""
    label: str
    """The topics and frames that the pose was read from, for `Recording.used`."""

    def lookup_pose(self, frame: str, target_frame: str, times: Floats | float) -> Floats:
        """Return the (..., 7) pose of `frame` in `target_frame` at `times` [s].

        Outside the recorded interval, the nearest known pose is returned.
        """
        return self.tree.lookup_transform(target_frame, frame, times, tolerance=np.inf)

    def is_on_robot(self, frame: str) -> bool:
        """Return whether `frame` is attached to this robot, not to the world or another robot."""
        ancestors = self.tree.get_ancestors(self.base_frame)
        body_frames = set(ancestors[: ancestors.index(self.odom_frame)])
        return not body_frames.isdisjoint(self.tree.get_ancestors(frame))


class _CandidateType(IntEnum):
    """The origin of a pose series. A lower value is preferred."""

    BASE_IN_TF = 0
    ODOMETRY = 1
    POSE_TOPIC = 2
    OTHER_IN_TF = 3


@dataclass(frozen=True)
class _Candidate:
    """A pose series that may be the robot's, with the TF `links` of its namespace."""

    type: _CandidateType
    key: PoseKey
    table: Floats
    base_frame: str
    namespace: str
    links: PoseTables

    @cached_property
    def track(self) -> Floats:
        return _to_track(self.table[:, POSE], self.table[:, STAMP])

    @property
    def topic(self) -> str:
        return self.key.channel.topic

    @property
    def label(self) -> str:
        return f"{self.topic} ({self.key.parent or '?'} -> {self.base_frame})"


def find_pose_source(tables: PoseTables, settings: SourceSettings) -> PoseSource | None:
    """Select the robot's pose among the pose `tables` of one clock segment.

    `settings.pose_topic` and `settings.base_frame` restrict the choice. The result is None if no
    series that could be the robot's moves.

    Raises:
        InputError: Those settings match no moving series, or the choice is ambiguous.
    """
    all_candidates = _iter_candidates(tables, normalise_frame_name(settings.base_frame))
    moving = [candidate for candidate in all_candidates if _is_moving(candidate.track)]
    eligible = _filter_candidates(moving, tables, settings)
    if not eligible:
        if moving and (settings.pose_topic or settings.base_frame):
            requested = " ".join(filter(None, (settings.pose_topic, settings.base_frame)))
            raise InputError(f"{requested} gives no moving pose; {_format_choices(moving)}")
        return None
    best_type = min(candidate.type for candidate in eligible)
    best, *alternatives = sorted(
        (candidate for candidate in eligible if candidate.type == best_type), key=_rank_candidate
    )
    if not all(_have_same_motion(best.track, other.track) for other in alternatives):
        choices = _format_choices([best, *alternatives])
        raise InputError(f"several poses move differently; {choices}")
    return _build_pose_source(best, [candidate for candidate in moving if candidate is not best])


def _filter_candidates(
    candidates: list[_Candidate], tables: PoseTables, settings: SourceSettings
) -> list[_Candidate]:
    """Return the `candidates` that `settings` request, or else those that can be the robot."""
    if settings.pose_topic:
        topic = normalise_topic_name(settings.pose_topic)
        candidates = [candidate for candidate in candidates if candidate.topic == topic]
    else:
        candidates = [
            candidate for candidate in candidates if not _NON_ROBOT_TOPIC.search(candidate.topic)
        ]
        has_base = any(
            not frames.is_static(key) and frames.is_base_frame(key.child) for key in tables
        )
        if has_base and not settings.base_frame:
            # There is a robot, so any other moving TF frame is an object that it observes.
            candidates = [
                candidate
                for candidate in candidates
                if candidate.type != _CandidateType.OTHER_IN_TF
            ]
        # A transform that two nodes publish alternates between their estimates.
        stable = [candidate for candidate in candidates if not _is_oscillating(candidate.track)]
        if stable:
            candidates = stable
    if settings.base_frame:
        base_frame = normalise_frame_name(settings.base_frame)
        candidates = [candidate for candidate in candidates if candidate.base_frame == base_frame]
    return candidates


def _format_choices(candidates: list[_Candidate]) -> str:
    labels = ", ".join(sorted(candidate.label for candidate in candidates))
    return f"select the robot's pose from {labels} with --pose-topic or --base-frame"


def _iter_candidates(tables: PoseTables, requested_base: str) -> Iterator[_Candidate]:
    """Yield the moving TF links and all pose topics. `requested_base` is a frame name or ""."""
    links_by_namespace = frames.group_links_by_namespace(tables)
    known_bases = {key.child for key in tables if key.channel.message_type == ODOMETRY}
    known_bases.add(requested_base)
    for namespace, links in links_by_namespace.items():
        yield from _iter_tf_candidates(links, namespace, known_bases, requested_base)
    for key, table in tables.items():
        if key.channel.message_type != TF and len(table) > 1:
            yield _make_topic_candidate(key, table, links_by_namespace, requested_base)


def _iter_tf_candidates(
    links: PoseTables, namespace: str, known_bases: set[str], requested_base: str
) -> Iterator[_Candidate]:
    moving_keys = {
        key
        for key, table in links.items()
        if not frames.is_static(key) and _is_moving(table[:, POSE])
    }
    rigid_tree = frames.build_tree(
        {key: links[key][-1:] for key in links if key not in moving_keys}
    )
    for key in sorted(moving_keys, key=lambda key: (key.parent, key.child)):
        attached_frames = [key.child] + [
            frame
            for frame in rigid_tree.get_frames()
            if key.child in rigid_tree.get_ancestors(frame)
        ]
        bases = [
            frame
            for frame in attached_frames
            if frame in known_bases or frames.is_base_frame(frame)
        ]
        if bases:
            if requested_base in bases:
                base_frame = requested_base
            elif key.child in bases:
                base_frame = key.child
            else:
                base_frame = min(bases, key=_rank_base_name)
            yield _Candidate(
                _CandidateType.BASE_IN_TF, key, links[key], base_frame, namespace, links
            )
        elif not frames.is_odometry_frame(key.child):
            yield _Candidate(
                _CandidateType.OTHER_IN_TF, key, links[key], key.child, namespace, links
            )


def _make_topic_candidate(
    key: PoseKey, table: Floats, links_by_namespace: dict[str, PoseTables], requested_base: str
) -> _Candidate:
    topic = key.channel.topic
    tf_namespace = max(
        links_by_namespace, key=lambda namespace: frames.score_namespace_match(topic, namespace)
    )
    links = links_by_namespace[tf_namespace]
    tf_frames = {frame for link in links for frame in (link.parent, link.child)}
    default_base = min(
        filter(frames.is_base_frame, tf_frames), key=_rank_base_name, default="base_link"
    )
    base_frame = key.child or requested_base or default_base
    is_odometry = key.channel.message_type == ODOMETRY
    candidate_type = _CandidateType.ODOMETRY if is_odometry else _CandidateType.POSE_TOPIC
    return _Candidate(candidate_type, key, table, base_frame, frames.get_namespace(topic), links)


def _rank_base_name(frame: str) -> tuple[int, int, str]:
    """Return a sort key in which the shorter name wins a tie: base_link before arm_base_link."""
    return frames.rank_base_frame(frame), len(frame), frame


def _rank_candidate(candidate: _Candidate) -> tuple[bool, bool, bool, int]:
    """Return a sort key that is lowest for the best of several estimates of one motion.

    Poses in an odometry frame are continuous, and a filter's output is better than its inputs.
    """
    return (
        not frames.is_odometry_frame(candidate.key.parent),
        not re.search("filtered|combined|ekf", candidate.topic),
        frames.get_leaf_name(candidate.topic) != "odom",
        -len(candidate.table),
    )


def _to_track(spatial_poses: Floats, times: Floats) -> Floats:
    """Return the (N, 4) track of (N, 7) `spatial_poses` at (N,) `times`."""
    track = np.column_stack([poses.to_planar(spatial_poses), times])
    track[:, YAW] = np.unwrap(track[:, YAW])
    return track


def _is_moving(positions: Floats) -> bool:
    return bool(np.ptp(positions[:, :2], axis=0).max() > _MIN_MOTION_EXTENT)


def _is_oscillating(track: Floats) -> bool:
    """Return whether most of the length of `track` disappears when it is subsampled."""
    if len(track) <= 100:
        return False
    return compute_path_length(track) > 2 * compute_path_length(track[::10]) + 1


def _have_same_motion(first_track: Floats, second_track: Floats) -> bool:
    """Return whether two tracks, each in any frame, have matching speeds and yaw rates."""
    start = max(first_track[0, TIME], second_track[0, TIME])
    end = min(first_track[-1, TIME], second_track[-1, TIME])
    if end <= start:
        return False
    times = np.linspace(start, end, int(np.clip((end - start) / _COMPARISON_PERIOD, 3, 2000)))
    first_distances, first_rotations = _compute_steps(first_track, times)
    second_distances, second_rotations = _compute_steps(second_track, times)
    if not _are_steps_close(first_distances, second_distances):
        return False
    return _are_steps_close(first_rotations, second_rotations)


def _compute_steps(track: Floats, times: Floats) -> tuple[Floats, Floats]:
    """Return the distances [m] and rotations [rad] of `track` between consecutive `times`."""
    dx, dy, rotations = (
        np.diff(np.interp(times, track[:, TIME], track[:, column])) for column in (0, 1, YAW)
    )
    return np.hypot(dx, dy), rotations


def _are_steps_close(first: Floats, second: Floats) -> bool:
    relative_tolerance = _RELATIVE_STEP_TOLERANCE * np.mean(abs(first) + abs(second)) / 2
    difference = np.quantile(abs(first - second), _COMPARISON_QUANTILE)
    return bool(difference <= relative_tolerance + _ABSOLUTE_STEP_TOLERANCE)


def _build_pose_source(best: _Candidate, others: list[_Candidate]) -> PoseSource:
    """Return the pose source for `best`, localised by one of the `others` if TF has no map."""
    key, base_frame, stamps = best.key, best.base_frame, best.table[:, STAMP]
    odom_frame = "odom" if key.parent in ("", base_frame) else key.parent
    if key.channel.message_type == TF:
        tree = frames.build_tree(best.links)
    else:
        # The topic replaces the TF links that move a base.
        replaced_keys = {other.key for other in others if other.type == _CandidateType.BASE_IN_TF}
        tree = frames.build_tree(
            {link: table for link, table in best.links.items() if link not in replaced_keys}
        )
        frames.add_moving_link(tree, odom_frame, base_frame, stamps, best.table[:, POSE])
    track = best.track
    if key.child not in ("", base_frame):
        base_poses = tree.lookup_transform(odom_frame, base_frame, stamps, tolerance=np.inf)
        track = _to_track(base_poses, stamps)
    pose_source = PoseSource(tree, base_frame, odom_frame, track, best.namespace, best.label)

    root_frame = tree.get_ancestors(odom_frame)[-1]
    if frames.is_odometry_frame(root_frame):
        for other in others:
            if _is_localisation_topic(other.key) and _have_same_motion(track, other.track):
                _add_localisation_link(pose_source, root_frame, other)
                return replace(pose_source, label=f"{best.label}, {other.label}")
    return pose_source


def _is_localisation_topic(key: PoseKey) -> bool:
    return key.channel.message_type != TF and frames.get_leaf_name(key.parent) in ("map", "world")


def _add_localisation_link(pose_source: PoseSource, root_frame: str, localiser: _Candidate) -> None:
    """Connect the odometry `root_frame` to the map frame through a topic such as /amcl_pose."""
    tree, stamps = pose_source.tree, localiser.table[:, STAMP]
    base_frame = localiser.base_frame
    if not tree.are_connected(base_frame, root_frame):
        base_frame = pose_source.base_frame
    corrections = poses.compose_poses(
        poses.normalise_pose(localiser.table[:, POSE]),
        pose_source.lookup_pose(root_frame, base_frame, stamps),
    )
    # Zero-order hold, because a localiser does not publish while the robot is stationary.
    last_time = max(stamps[-1], pose_source.track[-1, TIME])
    hold_ends = np.append(stamps[1:] - _HOLD_EPSILON, last_time + _HOLD_EPSILON)
    hold_stamps = np.column_stack([stamps, np.maximum(hold_ends, stamps)]).ravel()
    held_corrections = np.repeat(corrections, 2, axis=0)
    tree.set_history(localiser.key.parent, root_frame, hold_stamps, held_corrections)
