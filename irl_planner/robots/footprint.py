"""The robot's footprint, and its cover by discs for the controller."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irl_planner.config.robot import RobotSettings
from irl_planner.core.arrays import Bools, Floats
from irl_planner.core.motion import Pose
from irl_planner.core.paths import resample_path

# The discs extend beyond a polygon by at most this fraction of its circumscribed radius.
_MAX_OVERHANG_FRACTION = 0.05


@dataclass(frozen=True, eq=False)
class Footprint:
    """A polygon or a disc, in the robot's frame."""

    corners: Floats | None
    """(N, 2) x, y [m], or None for a disc."""
    circumscribed_radius: float
    """Circumscribed radius [m]: the distance from the origin to the farthest point."""
    half_width: float
    """Maximum |y| [m], which is the radius of a disc that needs an equally wide passage."""
    padding: float
    """Minimum clearance [m] between the footprint and obstacles."""

    def compute_signed_distance(self, points: Floats) -> Floats:
        """Return the (N,) distance [m] from the (N, 2) robot-frame `points` to the outline.

        The distance is negative inside the footprint.
        """
        if self.corners is None:
            return np.hypot(*points.T) - self.circumscribed_radius
        edges = np.roll(self.corners, -1, axis=0) - self.corners
        offsets = points[:, None] - self.corners
        fractions = (offsets * edges).sum(axis=2) / np.maximum((edges**2).sum(axis=1), 1e-12)
        projections = fractions.clip(0, 1)[..., None] * edges
        distances = np.linalg.norm(offsets - projections, axis=2).min(axis=1)
        # Even-odd rule: count the edges that a ray from the point along +x crosses.
        spans_y = (offsets[..., 1] < 0) != (offsets[..., 1] < edges[:, 1])
        is_left_of_edge = edges[:, 0] * offsets[..., 1] > edges[:, 1] * offsets[..., 0]
        crosses_edge = spans_y & (is_left_of_edge == (edges[:, 1] > 0))
        return np.where(crosses_edge.sum(axis=1) % 2, -distances, distances)

    def contains_points(self, points: Floats, pose: Pose, min_depth: float = 0.0) -> Bools:
        """Return which (N, 2) map-frame `points` are `min_depth` [m] inside the robot at `pose`."""
        is_inside = np.hypot(*(points - pose[:2]).T) < self.circumscribed_radius - min(min_depth, 0)
        if is_inside.any():
            distances = self.compute_signed_distance(to_robot_frame(points[is_inside], pose))
            is_inside[is_inside] = distances < -min_depth
        return np.asarray(is_inside)

    def sample_outline(self, spacing: float) -> Floats:
        """Return (N, 2) outline points at most `spacing` [m] apart, including every corner."""
        if self.corners is None:
            angles = np.linspace(
                0, 2 * np.pi, int(2 * np.pi * self.circumscribed_radius / spacing) + 8
            )
            return self.circumscribed_radius * np.column_stack([np.cos(angles), np.sin(angles)])
        edges = np.stack([self.corners, np.roll(self.corners, -1, axis=0)], axis=1)
        return np.concatenate([resample_path(edge, spacing) for edge in edges])

    @cached_property
    def discs(self) -> Floats:
        """(N, 3) x, y and radius [m] of a few discs whose union contains the footprint."""
        if self.corners is None:
            return np.array([[0.0, 0.0, self.circumscribed_radius]])
        overhang = _MAX_OVERHANG_FRACTION * self.circumscribed_radius
        axis = np.linspace(-self.circumscribed_radius, self.circumscribed_radius, 61)
        lattice = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
        spacing = overhang / 3
        points = np.concatenate(
            [self.sample_outline(spacing), lattice[self.compute_signed_distance(lattice) < 0]]
        )
        radii = overhang - self.compute_signed_distance(points)
        # Greedy set cover. The margin of half a spacing also covers the area between the points.
        covers = np.linalg.norm(points[:, None] - points, axis=2) <= radii[:, None] - spacing / 2
        selected = []
        while covers.shape[1]:
            selected.append(covers.sum(axis=1).argmax())
            covers = covers[:, ~covers[selected[-1]]]
        return np.column_stack([points[selected], radii[selected]])


def to_robot_frame(points: Floats, pose: Pose) -> Floats:
    """Return the (N, 2) map-frame `points` in the frame of a robot at `pose`."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    return (points - pose[:2]) @ np.array([[cos, -sin], [sin, cos]])


def make_footprint(settings: RobotSettings) -> Footprint:
    """Return the footprint that `settings` describes."""
    corners = settings.parse_footprint()
    padding = settings.footprint_padding
    if corners is None:
        return Footprint(None, settings.robot_radius, settings.robot_radius, padding)
    circumscribed_radius = float(np.hypot(*corners.T).max())
    half_width = float(np.abs(corners[:, 1]).max())
    return Footprint(corners, circumscribed_radius, half_width, padding)
