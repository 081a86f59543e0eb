"""Transform trees from a bag's TF topics, and heuristics on the names of frames and topics."""

import re
from os.path import commonprefix

import numpy as np

from irl_planner.core import poses
from irl_planner.core.arrays import Floats
from irl_planner.core.transforms import Transform, TransformTree
from irl_planner.datasets.bags.contents import ORDER, POSE, STAMP, PoseKey, PoseTables
from irl_planner.io.bags.decoding import TF

_BASE_FRAME_PATTERNS = (".*base_footprint", ".*base_link", "base")  # most likely first


def get_leaf_name(name: str) -> str:
    """Return the topic or frame `name` without its namespace, in lower case."""
    return name.rpartition("/")[2].lower()


def get_namespace(topic: str) -> str:
    """Return `topic` without its last component."""
    return topic.rpartition("/")[0]


def score_namespace_match(topic: str, namespace: str) -> tuple[bool, int]:
    """Return a sort key that is higher the nearer `topic` is to `namespace`.

    The key is whether the topic can belong to a robot in `namespace`, and the number of leading
    components that the two namespaces have in common.
    """
    topic_namespace = get_namespace(topic)
    components = [topic_namespace.split("/"), namespace.split("/")]
    common_depth = len(commonprefix(components))  # noqa: RUF071
    is_in_ancestor = f"{namespace}/".startswith(f"{topic_namespace}/")
    return is_in_ancestor or common_depth > 1, common_depth


def rank_base_frame(frame: str) -> int:
    """Return a sort key that is lower the more likely `frame` is to name a robot's base."""
    for rank, pattern in enumerate(_BASE_FRAME_PATTERNS):
        if re.fullmatch(pattern, get_leaf_name(frame)):
            return rank
    return len(_BASE_FRAME_PATTERNS)


def is_base_frame(frame: str) -> bool:
    """Return whether `frame` has a conventional name for a robot's base."""
    return rank_base_frame(frame) < len(_BASE_FRAME_PATTERNS)


def is_odometry_frame(frame: str) -> bool:
    """Return whether `frame` names an odometry frame, whose origin is the robot's start pose."""
    return "odom" in get_leaf_name(frame)


def is_sensor_frame(frame: str) -> bool:
    """Return whether `frame` could name a sensor frame whose z axis points up."""
    return bool(frame) and not re.search("optical|odom|map|world|init", frame, re.I)


def is_static(key: PoseKey) -> bool:
    """Return whether the pose series `key` is on a topic such as /tf_static."""
    return key.channel.message_type == TF and "static" in get_leaf_name(key.channel.topic)


def group_links_by_namespace(tables: PoseTables) -> dict[str, PoseTables]:
    """Return the TF links among `tables`, by the namespace of their topics.

    All links form one group, unless robots in several namespaces use the same frame names.
    """
    links = {
        key: table
        for key, table in tables.items()
        if key.channel.message_type == TF and key.parent and key.child and key.parent != key.child
    }
    links_on_standard_topics = {
        key: table
        for key, table in links.items()
        if get_leaf_name(key.channel.topic).startswith("tf")
    }
    if links_on_standard_topics:
        links = links_on_standard_topics
    namespaced_children = {(get_namespace(key.channel.topic), key.child) for key in links}
    namespaces = sorted({namespace for namespace, _ in namespaced_children})
    has_unique_children = len(namespaced_children) == len({key.child for key in links})
    if has_unique_children:
        common_namespace = namespaces[0] if len(namespaces) == 1 else ""
        return {common_namespace: links}
    return {
        namespace: {
            key: table
            for key, table in links.items()
            if get_namespace(key.channel.topic) in ("", namespace)
        }
        for namespace in namespaces
    }


def build_tree(links: PoseTables) -> TransformTree:
    """Build a transform tree from the TF `links`.

    Of several static transforms for one frame the last is used. A moving one overrides them all.
    """
    tree = TransformTree()
    constant_keys = {
        key for key, table in links.items() if is_static(key) or not np.ptp(table[:, POSE], 0).any()
    }
    for key in sorted(constant_keys, key=lambda key: links[key][-1, ORDER]):
        tree.add_transform(Transform(key.parent, key.child, 0.0, links[key][-1, POSE]), static=True)
    moving_keys = links.keys() - constant_keys
    for key in sorted(moving_keys, key=lambda key: (len(links[key]), key.parent, key.child)):
        add_moving_link(tree, key.parent, key.child, links[key][:, STAMP], links[key][:, POSE])
    return tree


def add_moving_link(
    tree: TransformTree, parent: str, child: str, stamps: Floats, child_poses: Floats
) -> None:
    """Add to `tree` the (N, 7) `child_poses` of `child` in `parent`, at (N,) `stamps` [s].

    If `child` is already mounted on a base frame, the link is attached to that base instead, so
    that the base moves with `child`.
    """
    ancestors = tree.get_ancestors(child)  # starts with `child` itself
    is_mounted_on_base = len(ancestors) > 1 and is_base_frame(ancestors[1])
    if is_mounted_on_base and not tree.are_connected(parent, child):
        base_frame = ancestors[1]
        base_poses = poses.compose_poses(
            poses.normalise_pose(child_poses), tree.lookup_transform(child, base_frame)
        )
        tree.set_history(parent, base_frame, stamps, base_poses)
    else:
        tree.set_history(parent, child, stamps, child_poses)
