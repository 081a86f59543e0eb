"""Laser scan matching, and the per-cell hit and pass counts of an occupancy map.

`rays` is (M, 3) float32: the x and y of each ray's endpoint in the robot's frame, and a flag that
is positive for a hit and 0 for a ray without a return. Scan k consists of
`rays[offsets[k]:offsets[k + 1]]`, which start at `origins[k]` in the robot's frame, with the robot
at `poses[k]` (u, v, yaw). Lengths are in cells.
"""

import math

import numpy as np

from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.kernels.runtime.jit import cpu_kernel

_MATCH_RADIUS = 5  # [cells] maximum distance from a return to its corresponding wall point
_ITERATION_COUNT = 8  # Gauss-Newton iterations per scan
_MAX_MATCHED_RAYS = 240  # per scan; larger scans are subsampled
_YAW_SEARCH_STEP = 0.04  # [rad]
_YAW_SEARCH_STEP_COUNT = 8  # in each direction
_RANGE_STD = 0.7  # [cells] standard deviation of a return
_ODOMETRY_YAW_STD = 0.1  # [rad] standard deviation of one odometry increment
# Weights of the odometry prior, relative to one return. The prior determines the pose where the
# walls do not constrain it, as along a corridor.
_TRANSLATION_PRIOR = 6.0
_ROTATION_PRIOR = 1000.0  # [cells²]
_NO_RETURN_WEIGHT = 0.25  # of a ray without a return, which dark or thin objects often cause
_FRACTION_BITS = 24  # of the fixed-point coordinates in `count_passes`
_FIXED_POINT_ONE = 1 << _FRACTION_BITS

_Point = tuple[float, float]


@cpu_kernel
def align_scans(rays: Floats, offsets: Ints, poses: Floats, rows: int, columns: int) -> Floats:
    """Return the (K, 3) `poses`, corrected so that each scan matches the walls of earlier scans.

    Each scan starts from the odometry increment and is refined by point-to-line Gauss-Newton with a
    Cauchy weight of shrinking scale. Walls are stored within a grid of `rows` by `columns` cells.
    """
    aligned = poses.copy()
    nearest_wall = np.zeros((rows, columns), np.int32)  # index into `walls`
    walls = np.zeros((len(rays) + 1, 4), np.float32)  # u, v and the normal; row 0 means no wall
    wall_count = 1
    for k in range(len(poses)):
        scan = rays[offsets[k] : offsets[k + 1]]
        if k:
            yaw_correction = aligned[k - 1, 2] - poses[k - 1, 2]
            du, dv = poses[k, 0] - poses[k - 1, 0], poses[k, 1] - poses[k - 1, 1]
            cos, sin = math.cos(yaw_correction), math.sin(yaw_correction)
            aligned[k, 0] = aligned[k - 1, 0] + cos * du - sin * dv
            aligned[k, 1] = aligned[k - 1, 1] + sin * du + cos * dv
            aligned[k, 2] = poses[k, 2] + yaw_correction
            dyaw = poses[k, 2] - poses[k - 1, 2]
            # In a turn, wheel slip and scan latency exceed the convergence basin of Gauss-Newton.
            if abs(math.atan2(math.sin(dyaw), math.cos(dyaw))) > 2 * _YAW_SEARCH_STEP:
                aligned[k, 2] += _search_yaw_offset(scan, aligned[k], nearest_wall, walls)
            _refine_pose(scan, aligned[k], nearest_wall, walls)
        wall_count = _add_wall_points(scan, aligned[k], nearest_wall, walls, wall_count)
    return aligned


@cpu_kernel
def _search_yaw_offset(scan: Floats, pose: Floats, nearest_wall: Ints, walls: Floats) -> float:
    """Return the yaw offset [rad] from `pose` at which `scan` matches best, by grid search."""
    best_offset, best_score = 0.0, 0.0
    for step in range(-_YAW_SEARCH_STEP_COUNT, _YAW_SEARCH_STEP_COUNT + 1):
        yaw = pose[2] + step * _YAW_SEARCH_STEP
        cos, sin = math.cos(yaw), math.sin(yaw)
        score = 0.0
        for i in range(0, len(scan), 1 + len(scan) // (_MAX_MATCHED_RAYS // 2 + 1)):
            u = pose[0] + cos * scan[i, 0] - sin * scan[i, 1]
            v = pose[1] + sin * scan[i, 0] + cos * scan[i, 1]
            if scan[i, 2] and 0 <= u < nearest_wall.shape[1] and 0 <= v < nearest_wall.shape[0]:
                wall = nearest_wall[int(v), int(u)]
                score += 1 / (1 + _compute_squared_distance(walls, wall, u, v) / 4)
        score = (score + _TRANSLATION_PRIOR) * (1 - 0.02 * abs(step))
        if score > best_score:
            best_offset, best_score = step * _YAW_SEARCH_STEP, score
    return best_offset


@cpu_kernel
def _refine_pose(scan: Floats, pose: Floats, nearest_wall: Ints, walls: Floats) -> None:
    """Refine `pose` in place by Gauss-Newton, with its initial value as the prior."""
    u0, v0, yaw0 = pose[0], pose[1], pose[2]
    for iteration in range(_ITERATION_COUNT):
        cos, sin = math.cos(pose[2]), math.sin(pose[2])
        yaw_std = _ODOMETRY_YAW_STD * 0.6**iteration
        # The normal equations [[a, b, c], [b, d, e], [c, e, f]] step = [p, q, r].
        a, b, c, d, e, f = _TRANSLATION_PRIOR, 0.0, 0.0, _TRANSLATION_PRIOR, 0.0, _ROTATION_PRIOR
        p, q, r = a * (u0 - pose[0]), d * (v0 - pose[1]), f * (yaw0 - pose[2])
        for i in range(0, len(scan), 1 + len(scan) // (_MAX_MATCHED_RAYS + 1)):
            x, y = cos * scan[i, 0] - sin * scan[i, 1], sin * scan[i, 0] + cos * scan[i, 1]
            u, v = pose[0] + x, pose[1] + y
            if scan[i, 2] and 0 <= u < nearest_wall.shape[1] and 0 <= v < nearest_wall.shape[0]:
                wall = nearest_wall[int(v), int(u)]
                nu, nv = walls[wall, 2], walls[wall, 3]
                residual = nu * (walls[wall, 0] - u) + nv * (walls[wall, 1] - v)
                lever_arm = nv * x - nu * y
                # Odometry error is mostly in yaw. A residual that no yaw error explains belongs
                # to an object that has moved.
                variance = _RANGE_STD**2 + (yaw_std * lever_arm) ** 2
                weight = 1 / (1 + residual * residual / variance) ** 2
                a += weight * nu * nu
                b += weight * nu * nv
                c += weight * nu * lever_arm
                d += weight * nv * nv
                e += weight * nv * lever_arm
                f += weight * lever_arm * lever_arm
                p += weight * nu * residual
                q += weight * nv * residual
                r += weight * lever_arm * residual
        # Gaussian elimination and back substitution.
        d, e, f = d - b * b / a, e - b * c / a, f - c * c / a
        q, r = q - b * p / a, r - c * p / a
        dyaw = (r - e * q / d) / (f - e * e / d)
        dv = (q - e * dyaw) / d
        pose[0] += (p - b * dv - c * dyaw) / a
        pose[1] += dv
        pose[2] += dyaw


@cpu_kernel
def _add_wall_points(
    scan: Floats, pose: Floats, nearest_wall: Ints, walls: Floats, wall_count: int
) -> int:
    """Store the returns on straight segments with no wall point nearby; return the new count."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    rows, columns = nearest_wall.shape
    for i in range(1, len(scan) - 1):
        x, y = scan[i, 0], scan[i, 1]
        u, v = pose[0] + cos * x - sin * y, pose[1] + sin * x + cos * y
        is_inside = (
            _MATCH_RADIUS <= u < columns - _MATCH_RADIUS
            and _MATCH_RADIUS <= v < rows - _MATCH_RADIUS
        )
        if not (scan[i, 2] and is_inside):
            continue
        if _compute_squared_distance(walls, nearest_wall[int(v), int(u)], u, v) < 2.0:
            continue
        # The normal is that of the chord between two neighbouring returns, one on each side.
        low, high = i - 1, i + 1
        while low > 0 and (scan[low, 0] - x) ** 2 + (scan[low, 1] - y) ** 2 < 6:
            low -= 1
        while high < len(scan) - 1 and (scan[high, 0] - x) ** 2 + (scan[high, 1] - y) ** 2 < 6:
            high += 1
        dx, dy = scan[high, 0] - scan[low, 0], scan[high, 1] - scan[low, 1]
        length = math.sqrt(dx * dx + dy * dy)
        cross = abs(dx * (y - scan[low, 1]) - dy * (x - scan[low, 0]))  # length · offset from chord
        if not (scan[low, 2] and scan[high, 2] and 2 < length < 20 and cross < 0.6 * length):
            continue
        walls[wall_count, 0], walls[wall_count, 1] = u, v
        walls[wall_count, 2] = -(sin * dx + cos * dy) / length
        walls[wall_count, 3] = (cos * dx - sin * dy) / length
        for row in range(int(v) - _MATCH_RADIUS, int(v) + _MATCH_RADIUS + 1):
            for column in range(int(u) - _MATCH_RADIUS, int(u) + _MATCH_RADIUS + 1):
                wall = nearest_wall[row, column]
                previous = _compute_squared_distance(walls, wall, column + 0.5, row + 0.5)
                if _compute_squared_distance(walls, wall_count, column + 0.5, row + 0.5) < previous:
                    nearest_wall[row, column] = wall_count
        wall_count += 1
    return wall_count


@cpu_kernel
def _compute_squared_distance(walls: Floats, wall: int, u: float, v: float) -> float:
    """Return the squared distance from (`u`, `v`) to point `wall`, or 1e9 if `wall` is 0."""
    return (walls[wall, 0] - u) ** 2 + (walls[wall, 1] - v) ** 2 if wall else 1e9


@cpu_kernel
def compute_extent(rays: Floats, offsets: Ints, poses: Floats) -> tuple[_Point, _Point]:
    """Return the minimum and the maximum (u, v) of the first pose and the endpoints of `rays`."""
    left, bottom = poses[0, 0], poses[0, 1]
    right, top = left, bottom
    for k in range(len(poses)):
        cos, sin = math.cos(poses[k, 2]), math.sin(poses[k, 2])
        for i in range(offsets[k], offsets[k + 1]):
            u = poses[k, 0] + cos * rays[i, 0] - sin * rays[i, 1]
            v = poses[k, 1] + sin * rays[i, 0] + cos * rays[i, 1]
            left, bottom, right, top = min(left, u), min(bottom, v), max(right, u), max(top, v)
    return (left, bottom), (right, top)


@cpu_kernel
def count_returns(
    rays: Floats, offsets: Ints, poses: Floats, return_counts: Floats, scan_marks: Ints
) -> None:
    """Add the hits of `rays` in each cell to the (rows, columns) `return_counts`.

    `scan_marks` has the same shape and starts at 0. It becomes -k - 1 in a cell that only scan k
    hits, and 2 in a cell that several scans hit.
    """
    rows, columns = return_counts.shape
    for k in range(len(poses)):
        cos, sin = math.cos(poses[k, 2]), math.sin(poses[k, 2])
        for i in range(offsets[k], offsets[k + 1]):
            u = poses[k, 0] + cos * rays[i, 0] - sin * rays[i, 1]
            v = poses[k, 1] + sin * rays[i, 0] + cos * rays[i, 1]
            if rays[i, 2] and 0 <= u < columns and 0 <= v < rows:
                return_counts[int(v), int(u)] += 1
                mark = scan_marks[int(v), int(u)]
                scan_marks[int(v), int(u)] = -k - 1 if mark == 0 or mark == -k - 1 else 2


@cpu_kernel
def count_passes(
    rays: Floats,
    offsets: Ints,
    origins: Floats,
    poses: Floats,
    occupied: Bools,
    pass_counts: Floats,
) -> None:
    """Add the `rays` that pass through each cell to the (rows, columns) `pass_counts`.

    A ray without a return has a lower weight, and ends at the first `occupied` cell.
    """
    rows, columns = pass_counts.shape
    flat_counts, flat_occupied = pass_counts.reshape(-1), occupied.reshape(-1)
    for k in range(len(poses)):
        cos, sin = math.cos(poses[k, 2]), math.sin(poses[k, 2])
        u0 = poses[k, 0] + cos * origins[k, 0] - sin * origins[k, 1]
        v0 = poses[k, 1] + sin * origins[k, 0] + cos * origins[k, 1]
        if not (0 <= u0 < columns and 0 <= v0 < rows):
            continue
        for i in range(offsets[k], offsets[k + 1]):
            x, y = rays[i, 0] - origins[k, 0], rays[i, 1] - origins[k, 1]
            is_hit = rays[i, 2] > 0
            du, dv = cos * x - sin * y, sin * x + cos * y
            length = max(abs(du), abs(dv), 1.0)
            du, dv = du / length, dv / length
            step_count = min(
                length - 0.5,
                _count_steps_to_border(u0, du, columns),
                _count_steps_to_border(v0, dv, rows),
            )
            # In fixed point, a step is two additions and two shifts.
            u, v = int(u0 * _FIXED_POINT_ONE), int(v0 * _FIXED_POINT_ONE)
            step_u, step_v = int(du * _FIXED_POINT_ONE), int(dv * _FIXED_POINT_ONE)
            weight = np.float32(1.0 if is_hit else _NO_RETURN_WEIGHT)
            for _ in range(int(step_count)):
                cell = np.uint64((v >> _FRACTION_BITS) * columns + (u >> _FRACTION_BITS))
                flat_counts[cell] += weight
                if not is_hit and flat_occupied[cell]:
                    break
                u, v = u + step_u, v + step_v


@cpu_kernel
def _count_steps_to_border(start: float, step: float, size: int) -> float:
    """Return how many steps of length `step` from `start` stay within 0..`size`."""
    return (size - start if step > 0 else start) / max(abs(step), 1e-9)
