"""Projection of point clouds to planar rays, and the memory of low obstacles."""

import numpy as np
import pytest
from room_fixtures import make_settings, make_walled_map

from irl_planner.config.robot import RobotSettings
from irl_planner.config.terrain import TerrainSettings
from irl_planner.core import poses
from irl_planner.core.tick import Status
from irl_planner.model.default import make_default_model
from irl_planner.perception.cloud_rays import CloudProjector
from irl_planner.perception.messages import CloudMessage
from irl_planner.pipeline.navigator import Navigator
from irl_planner.robots.footprint import make_footprint
from irl_planner.sim.simulator import Simulator

SENSOR_HEIGHT = 0.6  # [m] of the sensor
BASE_POSE = poses.from_planar((10, 20, np.pi / 2))
SENSOR_POSE = poses.from_planar((10, 20, np.pi / 2), z=SENSOR_HEIGHT)
X, Y = (axis.ravel() for axis in np.mgrid[-4:4:0.05, -4:4:0.05])  # [m] floor points
ROUND_FOOTPRINT = make_footprint(RobotSettings())
BOX = (3.0, -0.3, 0.0), (3.6, 0.3, 0.35)  # minimum and maximum corner [m]


def project_hits(points, footprint=ROUND_FOOTPRINT, cloud_pose=SENSOR_POSE):
    """Return the (M, 2) hits for a cloud of (N, 3) `points`; both are in the robot's frame.

    The cloud is expressed in a frame whose pose in the map frame is `cloud_pose`.
    """
    cloud_points = poses.transform_points(
        poses.compose_poses(poses.invert_pose(cloud_pose), BASE_POSE), points
    )
    cloud = CloudMessage(0.0, "lidar", cloud_points, None, None)
    rays = CloudProjector(TerrainSettings()).project_cloud(cloud, cloud_pose, BASE_POSE, footprint)
    x, y = (rays.ends[rays.hits] - (10, 20)).T
    return np.column_stack([y, -x])


def simulate_lidar_rays(projector, stamp, pose, box=None):
    """Return the rays of a lidar with 16 rings within ±15°, on a level floor with `box`."""
    elevations, azimuths = (np.radians(axis).ravel() for axis in np.mgrid[-15:16:2, 0.1:360:0.5])
    beams = np.column_stack([np.cos(azimuths), np.sin(azimuths), np.tan(elevations)])
    lengths = np.where(elevations < 0, -SENSOR_HEIGHT / beams[:, 2], np.inf)
    if box:
        t_planes = (np.array(box)[:, None] - (*pose[:2], SENSOR_HEIGHT)) / beams
        t_entry, t_exit = t_planes.min(axis=0).max(axis=1), t_planes.max(axis=0).min(axis=1)
        lengths = np.where(
            (t_entry > 0) & (t_entry < t_exit), np.minimum(t_entry, lengths), lengths
        )
    cloud = CloudMessage(stamp, "lidar", (beams * lengths[:, None])[lengths < 30], None, None)
    sensor = poses.from_planar((*pose[:2], 0), SENSOR_HEIGHT)
    return projector.project_cloud(cloud, sensor, poses.from_planar(pose), ROUND_FOOTPRINT)


def simulate_lidar_hits(projector, stamp, x, box=None):
    """Return the (N, 2) map-frame hits of the lidar on a robot at (`x`, 0)."""
    rays = simulate_lidar_rays(projector, stamp, (x, 0, 0), box)
    return rays.ends[rays.hits]


def test_ramp_and_ceiling_are_not_obstacles():
    ramp = np.column_stack([X, Y, 0.35 * np.maximum(X - 1, 0)])
    assert not len(project_hits(np.vstack([ramp, ramp + np.array([0, 0, 2.2])])))


@pytest.mark.parametrize("height", [0.3, 1.0])
def test_box_is_detected_at_its_near_face(height):
    is_on_box = (np.abs(X - 2.5) < 0.5) & (np.abs(Y - 1) < 0.3)
    hits = project_hits(np.column_stack([X, Y, np.where(is_on_box, height, 0)]))
    assert len(hits) > 10
    assert (np.abs(hits - (2.5, 1)) < (0.51, 0.31)).all() and hits[:, 0].min() < 2.1


def test_every_point_of_a_planar_cloud_is_an_obstacle():
    angles = np.radians(np.arange(0, 360, 2))
    ring = np.column_stack([3 * np.cos(angles), 3 * np.sin(angles), np.full_like(angles, 0.2)])
    assert len(project_hits(ring)) == len(ring)


def test_returns_from_the_robot_body_do_not_occlude_obstacles():
    azimuths = np.radians(np.arange(0, 360, 0.5))
    deck = np.column_stack(
        [0.3 * np.cos(azimuths), 0.3 * np.sin(azimuths), np.full_like(azimuths, 0.5)]
    )
    is_on_box = (np.abs(X - 2.5) < 0.5) & (np.abs(Y) < 0.3)
    large_footprint = make_footprint(RobotSettings(robot_radius=0.5))
    hits = project_hits(
        np.vstack([deck, np.column_stack([X, Y, np.where(is_on_box, 0.4, 0)])]), large_footprint
    )
    assert len(hits) > 10 and (np.abs(hits - (2.5, 0)) < (0.51, 0.31)).all()


def test_cloud_in_a_fixed_frame_is_projected_from_the_robot_origin():
    is_on_box = (np.abs(X - 2.5) < 0.5) & (np.abs(Y) < 0.3)
    hits = project_hits(
        np.column_stack([X, Y, np.where(is_on_box, 0.4, 0)]), cloud_pose=np.array(poses.IDENTITY)
    )
    assert len(hits) > 10 and hits[:, 0].min() < 2.1


def test_low_obstacle_persists_below_the_lowest_beam_until_the_timeout():
    projector = CloudProjector(TerrainSettings())
    for step, x in enumerate(np.arange(0, 2.7, 0.05)):
        hits = simulate_lidar_hits(projector, step / 10, x, BOX)
        near_face_y = hits[hits[:, 0] < 3.1, 1]
        assert near_face_y.min() < -0.25 and near_face_y.max() > 0.25
    assert not len(simulate_lidar_hits(CloudProjector(TerrainSettings()), 0.0, x, BOX))
    assert not len(simulate_lidar_hits(projector, 40.0, x))


def test_removed_low_obstacle_is_cleared_by_the_next_cloud():
    projector = CloudProjector(TerrainSettings())
    assert len(simulate_lidar_hits(projector, 0.0, 1.0, BOX)) > 10
    assert not len(simulate_lidar_hits(projector, 0.1, 1.0))


def test_navigator_avoids_a_low_obstacle_below_the_lowest_beam():
    origin = (-1.0, -2.0, 0.0)
    projector = CloudProjector(TerrainSettings())
    navigator = Navigator(make_default_model(0.2), make_walled_map(origin=origin), make_settings())
    robot = Simulator(make_walled_map((4.0, 1.2, 4.4, 2.8), origin=origin), (0, 0, 0))
    box = (3.0, -0.8, 0.0), (3.4, 0.8, 0.3)
    navigator.set_goal((5.3, 0.0))
    for step in range(320):
        if step % 2 == 0:
            navigator.observe(simulate_lidar_rays(projector, robot.time, robot.pose, box))
        tick = navigator.tick(robot.time, robot.measure_state())
        robot.step(tick.command, 0.05)
    assert not robot.collisions and tick.status is Status.ARRIVED
