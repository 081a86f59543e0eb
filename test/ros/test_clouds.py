"""A robot with a 3D lidar and no map: the planner builds its terrain map from point clouds."""

import array

import numpy as np
from nav_msgs.msg import OccupancyGrid
from rclpy.qos import qos_profile_sensor_data
from ros.mock_robot import MockRobot, add_box
from sensor_msgs.msg import PointCloud2, PointField

from irl_planner import load_demos, save_model, train
from irl_planner.core import poses
from irl_planner.ros.message_builders import make_header

BOX_CENTRE = 2.0, 0.0  # [m]
BOX_SIZE = 0.6, 1.0  # [m]
BOX_HEIGHT = 0.4  # [m]
CEILING_HEIGHT = 2.4  # [m]
LIDAR_RANGE = 4  # [m]


def add_lidar(robot):
    """Make `robot` publish point clouds of the floor, a ceiling and a box on `points`."""
    fields = [
        PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, name in enumerate("xyz")
    ]
    xy = np.mgrid[-2:6:0.08, -2.5:2.5:0.08].reshape(2, -1).T
    is_on_box = (np.abs(xy - BOX_CENTRE) < np.divide(BOX_SIZE, 2)).all(axis=1)
    ground = np.column_stack([xy, np.where(is_on_box, BOX_HEIGHT, 0.0)])
    ceiling = np.column_stack([xy, np.full(len(xy), CEILING_HEIGHT)])[::5]
    world_points = np.vstack([ground, ceiling])

    def publish_cloud():
        world_to_base = poses.invert_pose(poses.from_planar(robot.pose))
        points = poses.transform_points(world_to_base, world_points)
        points = points[np.hypot(points[:, 0], points[:, 1]) < LIDAR_RANGE].astype("<f4")
        cloud = PointCloud2(
            header=make_header(robot.now, "base_link"),
            fields=fields,
            height=1,
            width=len(points),
            point_step=12,
            data=array.array("B", points.tobytes()),
        )
        robot.publish_unless_muted("points", cloud)

    robot.topic_publishers["points"] = robot.create_publisher(
        PointCloud2, "points", qos_profile_sensor_data
    )
    robot.sensor_callbacks.append(publish_cloud)


def test_model_trained_on_recorded_clouds_drives_on_live_clouds(tmp_path):
    with MockRobot("/clouds") as robot:
        add_lidar(robot)
        topics = {"topics.map": "", "topics.scan": "", "topics.cloud": "points"}
        parameters = {"directory": str(tmp_path), **topics}
        robot.reset_pose((0, -1.2, 0))
        recorder = robot.start_node("recorder", parameters)
        robot.run_until(lambda: robot.get_status("recorder") == "ready")
        assert robot.call_service("irl_recorder/start").success
        robot.run_for(5, (0.5, 0, 0))
        recorder.terminate_and_wait()
        model = train(load_demos(tmp_path / "recordings"), model="linear", steps=2, site_epochs=0)
        assert "slope" in model.layers
        model_path = tmp_path / "terrain.model"
        save_model(model, model_path)

        robot.reset_pose((0, 0, 0), add_box(robot.map, BOX_CENTRE, BOX_SIZE))
        costs = robot.collect_messages(OccupancyGrid, "irl_planner/cost")
        robot.start_node("planner", {**parameters, "planner.model": str(model_path)})
        robot.wait_for_planner()
        robot.send_goal(3.4, 0)
        robot.assert_arrives_at(3.4, 0)
        assert max(abs(y) for _, y in robot.track) > 0.7
        assert costs

        robot.send_goal(0, 0)
        robot.muted_topics.add("points")
        stop_time = robot.assert_commands_end_with_zero()
        assert stop_time - robot.last_publish_times["points"] <= 0.3 + 1e-6
