"""Poses and the transform tree, compared with SciPy's rotations and 4 x 4 matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from irl_planner.core import poses
from irl_planner.core.transforms import Transform, TransformError, TransformTree

SEEDS = st.integers(0, 2**32 - 1)


def make_random_poses(seed, count):
    return poses.normalise_pose(np.random.default_rng(seed).normal(size=(count, 7)))


def to_matrix(pose):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(pose[3:]).as_matrix()
    matrix[:3, 3] = pose[:3]
    return matrix


def make_translation(stamp, x, parent="odom", child="base"):
    return Transform(parent, child, stamp, poses.from_planar((x, 0, 0)))


@given(SEEDS)
def test_pose_algebra_equals_matrix_algebra(seed):
    first, second = make_random_poses(seed, 2)
    matrix = to_matrix(first)
    composed = poses.compose_poses(first, second)
    assert to_matrix(composed) == pytest.approx(matrix @ to_matrix(second))
    assert to_matrix(poses.invert_pose(first)) == pytest.approx(np.linalg.inv(matrix))
    point = second[:3]
    assert poses.transform_points(first, point[None])[0] == pytest.approx(
        (matrix @ [*point, 1])[:3]
    )
    assert poses.to_planar(first)[2] == pytest.approx(np.arctan2(matrix[1, 0], matrix[0, 0]))


@given(SEEDS, st.floats(0, 1))
def test_interpolation_equals_slerp(seed, fraction):
    end_poses = make_random_poses(seed, 2)
    tree = TransformTree()
    for index in (1, 0):  # out of order
        tree.add_transform(Transform("a", "b", 5 + index / 2, end_poses[index]))
    translation = end_poses[0, :3] * (1 - fraction) + end_poses[1, :3] * fraction
    rotation = Slerp([0, 1], Rotation.from_quat(end_poses[:, 3:]))(fraction).as_quat()
    expected = to_matrix(np.concatenate([translation, rotation]))
    actual = to_matrix(tree.lookup_transform("a", "b", 5 + fraction / 2))
    assert actual == pytest.approx(expected, abs=1e-9)


@given(SEEDS, st.integers(0, 7), st.integers(0, 7))
def test_lookup_in_a_random_tree_equals_the_matrix_product(seed, target, source):
    tree = TransformTree()
    rng = np.random.default_rng(seed)
    matrices_in_root = [np.eye(4)]
    for child, pose in enumerate(make_random_poses(seed, 7), start=1):
        parent = rng.integers(child)
        tree.add_transform(Transform(f"/{parent}", f"{child}", 3.0, pose), static=bool(child % 2))
        matrices_in_root.append(matrices_in_root[parent] @ to_matrix(pose))
    expected = np.linalg.inv(matrices_in_root[target]) @ matrices_in_root[source]
    stamped_poses = tree.lookup_transform(f"{target}", f"/{source}", [3, 3])
    newest_pose = tree.lookup_transform(f"{target}", f"{source}")
    for pose in (*stamped_poses, newest_pose):
        assert to_matrix(pose) == pytest.approx(expected, abs=1e-9)


def test_future_stamped_correction_applies_immediately_to_the_newest_pose():
    tree = TransformTree()
    tree.add_transform(make_translation(10, 1))
    tree.add_transform(make_translation(10.5, 0, "map", "odom"))
    tree.add_transform(make_translation(11, 5, "map", "odom"))
    assert tree.lookup_transform("map", "base")[0] == 6
    assert tree.get_time_range("map", "base")[1] == 10


def test_lookup_outside_the_history_or_between_disconnected_frames_raises():
    tree = TransformTree()
    tree.add_transform(make_translation(1, 0))
    tree.add_transform(make_translation(2, 1))
    tree.add_transform(make_translation(1, 0, "a", "b"))
    tree.add_transform(make_translation(1, 0, "b", "a"))  # a cycle
    assert tree.lookup_transform("odom", "base", 2.4, tolerance=0.5)[0] == 1
    for stamp in (0.4, 2.6, np.nan):
        with pytest.raises(TransformError, match=r"known from 1\.00 s to 2\.00 s"):
            tree.lookup_transform("odom", "base", stamp, tolerance=0.5)
    for frame in ("map", "a"):
        with pytest.raises(TransformError, match=f"no transform joins 'base'.*'{frame}'"):
            tree.lookup_transform(frame, "base")


def test_malformed_transforms_are_rejected():
    tree = TransformTree()
    malformed_transforms = (
        make_translation(0, np.nan),
        make_translation(0, 0, "a", "/a"),
        make_translation(0, 0, ""),
        Transform("a", "b", 0, [0] * 7),
    )
    assert not any(map(tree.add_transform, malformed_transforms))
    assert not tree.get_frames()


def test_history_is_bounded_and_a_clock_reset_keeps_only_static_links():
    tree = TransformTree(cache_duration=10)
    tree.add_transform(make_translation(0, 2, "base", "laser"), static=True)
    tree.add_transform(make_translation(99, 0, "map", "odom"))
    for stamp in range(100):
        tree.add_transform(make_translation(stamp, stamp))
    assert tree.get_time_range("odom", "laser") == (89, 99)
    tree.add_transform(make_translation(1, 7))
    assert tree.lookup_transform("odom", "laser")[0] == 9
    assert not tree.are_connected("map", "base")
