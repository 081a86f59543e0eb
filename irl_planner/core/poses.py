"""Rigid transforms in 3D. A pose is (..., 7): x, y, z [m] and a unit quaternion x, y, z, w.

The formulas write a quaternion's components as i, j, k, w.
"""

import numpy as np
from numpy.typing import ArrayLike

from irl_planner.core.arrays import Bools, Floats

IDENTITY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)

_MAX_COMPONENT = 1e9  # magnitude of any component of a valid pose; [m] for the translation
_MIN_QUATERNION_COMPONENT = 1e-3  # magnitude that the largest one must exceed for normalisation


def from_planar(planar: ArrayLike, z: float = 0.0) -> Floats:
    """Convert `planar`, (..., 3) x, y [m] and yaw [rad], to level poses at height `z` [m]."""
    planar = np.asarray(planar, float)
    pose = np.zeros((*planar.shape[:-1], 7))
    pose[..., :2] = planar[..., :2]
    pose[..., 2] = z
    pose[..., 5] = np.sin(planar[..., 2] / 2)
    pose[..., 6] = np.cos(planar[..., 2] / 2)
    return pose


def to_planar(pose: ArrayLike) -> Floats:
    """Convert `pose` to (..., 3) x, y [m] and the yaw [rad] of its x axis in the xy plane."""
    x, y, _, i, j, k, w = _unstack_components(pose)
    return np.stack([x, y, np.arctan2(2 * (w * k + i * j), w * w + i * i - j * j - k * k)], axis=-1)


def is_valid(pose: ArrayLike) -> Bools:
    """Return whether each `pose` is finite and plausible in size, with a non-zero quaternion."""
    magnitudes = abs(np.asarray(pose, float))
    is_bounded = magnitudes.max(axis=-1) < _MAX_COMPONENT
    is_normalisable = magnitudes[..., 3:].max(axis=-1) > _MIN_QUATERNION_COMPONENT
    return np.asarray(is_bounded & is_normalisable)


def normalise_pose(pose: ArrayLike) -> Floats:
    """Return a copy of `pose` with each quaternion scaled to unit length."""
    pose = np.array(pose, float)
    pose[..., 3:] /= np.sqrt(np.square(pose[..., 3:]).sum(axis=-1, keepdims=True))
    return pose


def transform_points(pose: ArrayLike, points: ArrayLike) -> Floats:
    """Transform (..., 3) `points` [m] from frame B to frame A, given the `pose` of B in A."""
    x, y, z, i, j, k, w = _unstack_components(pose)
    a, b, c = _unstack_components(points)
    # Twice the cross product of the quaternion's vector part and the point.
    p, q, r = 2 * (j * c - k * b), 2 * (k * a - i * c), 2 * (i * b - j * a)
    transformed = (
        x + a + w * p + j * r - k * q,
        y + b + w * q + k * p - i * r,
        z + c + w * r + i * q - j * p,
    )
    return np.stack(transformed, axis=-1)


def compose_poses(outer: ArrayLike, inner: ArrayLike) -> Floats:
    """Return the pose of C in A, given the pose of B in A (`outer`) and of C in B (`inner`)."""
    i, j, k, w = _unstack_components(outer)[3:]
    p, q, r, s = _unstack_components(inner)[3:]
    rotation = (
        w * p + i * s + j * r - k * q,
        w * q - i * r + j * s + k * p,
        w * r + i * q - j * p + k * s,
        w * s - i * p - j * q - k * r,
    )
    translation = transform_points(outer, np.asarray(inner, float)[..., :3])
    return np.concatenate([translation, np.stack(rotation, axis=-1)], axis=-1)


def invert_pose(pose: ArrayLike) -> Floats:
    """Return the pose of A in B, given the `pose` of B in A."""
    pose = np.asarray(pose, float)
    inverse = pose * (0, 0, 0, -1, -1, -1, 1)  # the conjugate quaternion, with no translation
    inverse[..., :3] = transform_points(inverse, -pose[..., :3])
    return inverse


def interpolate_poses(first: Floats, second: Floats, fraction: Floats) -> Floats:
    """Interpolate from pose `first` to pose `second` by the (...,) `fraction` in 0..1.

    The translation is interpolated linearly, and the rotation by slerp along the shorter arc.
    """
    fraction = fraction[..., None]
    cosine = (first[..., 3:] * second[..., 3:]).sum(axis=-1, keepdims=True)
    angle = np.maximum(np.arccos(np.minimum(abs(cosine), 1.0)), 1e-8)
    rotation = np.sin((1 - fraction) * angle) * first[..., 3:]
    rotation += np.copysign(np.sin(fraction * angle), cosine) * second[..., 3:]
    translation = first[..., :3] + fraction * (second[..., :3] - first[..., :3])
    return np.concatenate([translation, rotation / np.sin(angle)], axis=-1)


def _unstack_components(values: ArrayLike) -> Floats:
    """Move the last axis of `values` to the front, so that the components can be unpacked."""
    values = np.asarray(values, float)
    return values if values.ndim == 1 else np.moveaxis(values, -1, 0)
