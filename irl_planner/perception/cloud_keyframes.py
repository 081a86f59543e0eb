"""Point clouds sampled along a drive. Used by the bag reader and by the live map."""

from dataclasses import dataclass, replace

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.perception.messages import CloudMessage

BEARING_COUNT = 360
"""Number of angular bins around the robot into which a cloud's points are sorted."""

_MAX_PLANAR_HEIGHT = 0.1  # [m] vertical extent up to which a cloud may be a planar scan


@dataclass(frozen=True)
class CloudKeyframe:
    """One cloud, with its points in a fixed frame."""

    cloud: CloudMessage
    pose: Floats
    """(3,) x, y [m] and yaw [rad] of the robot when the cloud was measured, in the same frame."""
    covers_site: bool = False
    """Whether the cloud is a map of the whole site rather than a single measurement."""

    def subsample_points(
        self, min_range: float, max_range: float, max_count: int
    ) -> "CloudKeyframe":
        """Return a keyframe with at most `max_count` of the points.

        Only points between `min_range` and `max_range` [m] from the robot, in the plane, are kept.
        """
        offsets = self.cloud.points[:, :2] - self.pose[:2]
        ranges = np.hypot(offsets[:, 0], offsets[:, 1])
        indices = np.flatnonzero((ranges > min_range) & (ranges < max_range))
        if len(indices) > max_count:  # at random, because a stride could select one lidar ring
            indices = np.random.default_rng(0).choice(indices, max_count, replace=False)
        return replace(self, cloud=self.cloud.select_points(indices))


def are_planar_scans(keyframes: list[CloudKeyframe]) -> bool:
    """Return whether `keyframes` are planar scans of obstacles rather than 3D clouds."""
    if any(np.ptp(keyframe.cloud.points[:, 2]) > _MAX_PLANAR_HEIGHT for keyframe in keyframes):
        return False
    # Level ground is planar too. It has returns at many ranges per bearing; a scan has about one.
    first = keyframes[0]
    offsets = (first.cloud.points[:, :2] - first.pose[:2]) @ (1, 1j)  # as x + iy
    bearing_bins = np.round(np.angle(offsets) * BEARING_COUNT / (2 * np.pi))
    range_bins = np.round(abs(offsets))
    polar_cell_count = len(np.unique(bearing_bins + 1j * range_bins))
    return polar_cell_count < 2 * len(np.unique(bearing_bins))
