"""Selection of the robot's pose in a bag, and its transformation to the map frame."""

from copy import deepcopy

import numpy as np
import pytest
from bag_fixtures import (
    LENGTH,
    ROUTE,
    START_TIME,
    STORE,
    RecordedRobot,
    assert_follows,
    make_room_map,
    make_track,
    read_messages,
    read_recording,
    write_bag,
    write_messages,
)

from irl_planner.core import poses
from irl_planner.core.errors import InputError
from irl_planner.core.paths import compute_path_length
from irl_planner.core.transforms import Transform
from irl_planner.io.bags.writer import BagWriter

TRACK = make_track(ROUTE)
OTHER_ROUTE = [(8, 0), (1, 0), (0, 4)]
POSE_TYPE = "geometry_msgs/msg/PoseStamped"


def offset_track(track, offset=(30, -7, 2.0)):
    """Return `track` in an odometry frame in which the map's origin has the pose `offset`."""
    return poses.to_planar(poses.compose_poses(poses.from_planar(offset), poses.from_planar(track)))


@pytest.fixture(scope="module")
def original_messages(tmp_path_factory):
    path = tmp_path_factory.mktemp("bags") / "original_messages"
    return read_messages(
        write_bag(path, RecordedRobot(odometry=offset_track(TRACK)), grid_map=make_room_map())
    )


@pytest.fixture
def messages(original_messages):
    return deepcopy(original_messages)


def iter_stamped(messages, topic=None):
    """Yield each message, or each transform of a TF message, on `topic` or on all topics."""
    for message_topic, _, _, message in messages:
        if topic in (None, message_topic):
            yield from getattr(message, "transforms", [message])


def select_topics(messages, *topics):
    return [message for message in messages if message[0] in topics]


def remove_tf_link(messages, child):
    return [
        (topic, message_type, receive_time_ns, message)
        for topic, message_type, receive_time_ns, message in messages
        if topic != "/tf" or message.transforms[0].child_frame_id != child
    ]


def add_topic_prefix(messages, prefix):
    return [(prefix + topic, *fields) for topic, *fields in messages]


def make_pose_messages(messages, topic, frame):
    """Return `TRACK` as PoseStamped messages, with the times of the odometry in `messages`."""
    odometry_messages = select_topics(messages, "/odom")
    pose_messages = []
    for (_, _, receive_time_ns, odometry), (x, y, yaw) in zip(
        odometry_messages, TRACK, strict=True
    ):
        header = deepcopy(odometry.header)
        header.frame_id = frame
        pose = deepcopy(odometry.pose.pose)
        pose.position.x, pose.position.y = x, y
        pose.orientation.z, pose.orientation.w = np.sin(yaw / 2), np.cos(yaw / 2)
        pose_messages.append(
            (topic, POSE_TYPE, receive_time_ns, STORE.types[POSE_TYPE](header, pose))
        )
    return pose_messages


def sort_by_receive_time(messages):
    return sorted(messages, key=lambda message: message[2])


def test_demonstration_has_times_and_map_frame_yaws(tmp_path, messages):
    demo = assert_follows(read_recording(write_messages(tmp_path / "bag", messages)))
    assert demo.map is demo.site
    assert demo.times[[0, 20]] == pytest.approx([START_TIME, START_TIME + 2], abs=0.05)
    assert demo.yaws[[0, -1]] == pytest.approx([0, np.arctan2(3, 2)], abs=0.01)


def test_namespaces_and_leading_slashes_are_accepted(tmp_path, messages):
    for stamped in iter_stamped(messages):
        stamped.header.frame_id = "/r1/" + stamped.header.frame_id
        if hasattr(stamped, "child_frame_id"):
            stamped.child_frame_id = "r1/" + stamped.child_frame_id
    renamed = add_topic_prefix(messages, "r1")
    recording = read_recording(write_messages(tmp_path / "bag", renamed))
    assert assert_follows(recording).site and recording.used_inputs["scans"] == "/r1/scan"


def test_odometry_without_a_child_frame_replaces_the_tf_link(tmp_path, messages):
    for stamped in iter_stamped(messages, "/odom"):
        stamped.child_frame_id = ""
    recording = read_recording(
        write_messages(tmp_path / "bag", remove_tf_link(messages, "base_link"))
    )
    assert assert_follows(recording).site and recording.used_inputs["scans"] == "/scan"


def test_sparse_localisation_topic_connects_odometry_to_the_map(tmp_path, messages):
    localiser = make_pose_messages(messages, "/amcl_pose", "map")[::7]
    kept = [message for message in messages if message[0] != "/tf"]
    recording = read_recording(
        write_messages(tmp_path / "bag", sort_by_receive_time(kept + localiser))
    )
    assert assert_follows(recording).site and "/amcl_pose" in recording.used_inputs["pose"]


def test_pose_topic_is_used_without_tf_and_goal_topic_is_ignored(tmp_path, messages):
    goals = make_pose_messages(messages, "/goal_pose", "map")
    for goal in goals:
        goal[3].pose.position.x *= 3
    kept = messages[:1] + make_pose_messages(messages, "/pose", "map") + goals
    assert_follows(
        read_recording(
            write_messages(tmp_path / "bag", sort_by_receive_time(kept)), make_room_map()
        )
    )


@pytest.mark.parametrize("distort_time", [lambda ns: ns * 3 + 1_700_000_000 * 10**9, lambda ns: 5])
def test_header_stamps_take_precedence_over_receive_times(tmp_path, messages, distort_time):
    distorted = [
        (topic, message_type, distort_time(receive_time_ns), message)
        for topic, message_type, receive_time_ns, message in messages
    ]
    demo = assert_follows(read_recording(write_messages(tmp_path / "bag", distorted)))
    assert demo.times[0] == pytest.approx(START_TIME) and demo.map is demo.site


@pytest.mark.parametrize(("topic", "factor", "offset"), [(None, 0, 0), ("/scan", 1, 8)])
def test_receive_times_replace_unset_stamps_and_stamps_on_another_clock(
    tmp_path, messages, topic, factor, offset
):
    for stamped in iter_stamped(messages, topic):
        stamp = stamped.header.stamp
        stamp.sec, stamp.nanosec = stamp.sec * factor + offset, stamp.nanosec * factor
    demo = assert_follows(read_recording(write_messages(tmp_path / "bag", messages)))
    assert demo.map is demo.site


def test_future_dated_localisation_is_accepted(tmp_path, messages):
    for stamped in iter_stamped(messages, "/tf"):
        if stamped.child_frame_id == "odom":
            stamped.header.stamp.sec += 1
    assert_follows(read_recording(write_messages(tmp_path / "bag", messages)))


def test_malformed_messages_and_outlier_stamps_are_skipped(tmp_path, messages):
    links = [
        stamped
        for stamped in iter_stamped(messages, "/tf")
        if stamped.child_frame_id == "base_link"
    ]
    links[20].transform.translation.x = np.nan
    links[40].header.stamp.sec = 0
    links[60].header.stamp.sec += 1000
    messages.insert(
        300, ("/tf", "tf2_msgs/msg/TFMessage", messages[300][2], b"\0\1\0\0" + b"x" * 40)
    )
    recording = read_recording(write_messages(tmp_path / "bag", messages))
    assert_follows(recording)
    assert recording.dropped == ["2 malformed message(s) on /tf"]


def test_odometry_topic_is_preferred_to_a_tf_link_with_two_publishers(tmp_path, messages):
    links = [
        stamped
        for stamped in iter_stamped(messages, "/tf")
        if stamped.child_frame_id == "base_link"
    ]
    for stamped in links[::2]:
        stamped.transform.translation.y += 0.3
    assert_follows(read_recording(write_messages(tmp_path / "bag", messages)))


def test_clock_reset_starts_a_new_run(tmp_path):
    robots = RecordedRobot(), RecordedRobot(make_track(OTHER_ROUTE))
    recording = read_recording(write_bag(tmp_path / "bag", *robots, grid_map=make_room_map()))
    first, second = recording.demonstrations
    assert first.points[-1] == pytest.approx(ROUTE[-1]) and first.map is second.map is first.site
    assert second.points[0] == pytest.approx(OTHER_ROUTE[0]) and first.run != second.run
    assert recording.driven_distance == pytest.approx(
        LENGTH + compute_path_length(np.array(OTHER_ROUTE))
    )


@pytest.mark.parametrize("cause", ["the pose jumps", "the localisation jumps"])
def test_jump_is_removed_and_reported(tmp_path, cause):
    straight = make_track([(0, 0), (8, 0)])
    track = straight.copy()
    track[straight[:, 0] > 4, 1] += 1.5
    robot = RecordedRobot(track, straight if "localisation" in cause else track, scan_topic="")
    recording = read_recording(write_bag(tmp_path / "bag", robot), make_room_map())
    assert [np.ptp(demo.points[:, 1]) for demo in recording.demonstrations] == pytest.approx([0, 0])
    assert [cause in reason for reason in recording.dropped] == [True]
    assert recording.driven_distance == pytest.approx(8, abs=0.1)


def test_small_localisation_corrections_are_smoothed(tmp_path):
    straight = make_track([(0, 0), (8, 0)])
    sawtooth = straight.copy()
    sawtooth[straight[:, 0] % 0.5 < 0.25, 1] += 0.15
    robot = RecordedRobot(sawtooth, straight, scan_topic="")
    (demo,) = read_recording(write_bag(tmp_path / "bag", robot), make_room_map()).demonstrations
    assert compute_path_length(demo.points) < 8.2 < 10 < compute_path_length(sawtooth)


def test_two_robots_are_ambiguous_until_one_is_selected(tmp_path):
    robots = [
        RecordedRobot(
            make_track(route),
            frame_prefix=f"{name}/",
            odom_topic=f"/{name}/odom",
            scan_topic=f"/{name}/scan",
        )
        for name, route in (("a", ROUTE), ("b", OTHER_ROUTE))
    ]
    bag = write_bag(tmp_path / "bag", *robots, grid_map=make_room_map())
    bag = write_messages(tmp_path / "sorted", read_messages(bag))
    with pytest.raises(InputError, match=r"a/base_link.*b/base_link.*--base-frame"):
        read_recording(bag)
    for choice in ({"base_frame": "b/base_link"}, {"pose_topic": "b/odom"}):
        recording = read_recording(bag, **choice)
        assert (
            assert_follows(recording, OTHER_ROUTE).site
            and recording.used_inputs["scans"] == "/b/scan"
        )
    with pytest.raises(InputError, match="/nothing gives no moving pose"):
        read_recording(bag, pose_topic="/nothing")


def test_robots_with_identical_frames_are_distinguished_by_tf_namespace(tmp_path, messages):
    other = read_messages(write_bag(tmp_path / "other", RecordedRobot(make_track(OTHER_ROUTE))))
    combined = add_topic_prefix(messages, "/a") + add_topic_prefix(other, "/b")
    bag = write_messages(tmp_path / "bag", sort_by_receive_time(combined))
    with pytest.raises(InputError, match=r"/a/tf.*/b/tf.*--pose-topic"):
        read_recording(bag)
    recording = read_recording(bag, pose_topic="/b/tf")
    assert (
        assert_follows(recording, OTHER_ROUTE).site and recording.used_inputs["scans"] == "/b/scan"
    )


def test_redundant_odometry_and_a_tracked_person_are_not_ambiguous(tmp_path):
    def write_extra_poses(now, pose):
        wheel_pose = poses.from_planar(offset_track(pose * (1.03, 1.03, 1)))
        bag.write_odometry(Transform("odom", "base_link", now, wheel_pose), topic="/wheel/odom")
        bag.write_transforms([Transform("map", "person", now, poses.from_planar((now, 0, 0)))])

    with BagWriter(tmp_path / "bag") as bag:
        RecordedRobot(has_odom_tf=False, odom_topic="/odometry/filtered").write_drive(
            bag, write_extra_poses
        )
    assert_follows(read_recording(bag.path, make_room_map()))


def test_odometry_frame_is_used_as_the_map_frame_only_if_the_track_fits(tmp_path):
    aligned = read_recording(
        write_bag(tmp_path / "aligned", RecordedRobot(localised=False)), make_room_map()
    )
    assert assert_follows(aligned).site and "not localised" in aligned.warnings[0]
    robot = RecordedRobot(odometry=offset_track(TRACK, (0.7, -0.8, 0.1)), localised=False)
    misaligned = read_recording(write_bag(tmp_path / "misaligned", robot), make_room_map())
    assert not misaligned.demonstrations and "do not fit the map" in misaligned.dropped[-1]


def test_track_before_the_first_localisation_is_dropped(tmp_path, messages):
    delayed_messages = remove_tf_link(messages[:400], "odom") + messages[400:]
    recording = read_recording(write_messages(tmp_path / "bag", delayed_messages))
    assert recording.demonstrations[0].points[0, 0] > 3
    assert "no transform from 'map' to 'odom'" in recording.dropped[0]


def test_bag_without_demonstrations_reports_the_reason(tmp_path, messages):
    cases = {
        "does not move": write_bag(tmp_path / "stationary", RecordedRobot(np.zeros((30, 3)))),
        "no robot pose on /map": write_messages(tmp_path / "map", select_topics(messages, "/map")),
        "contains no messages": write_messages(tmp_path / "empty", []),
        "pass --map": write_bag(tmp_path / "no_sensors", RecordedRobot(scan_topic="")),
    }
    for reason, bag in cases.items():
        recording = read_recording(bag)
        assert not recording.demonstrations and reason in recording.dropped[0]


def test_second_publisher_on_the_wall_clock_does_not_cause_clock_resets(tmp_path, messages):
    copies = deepcopy(select_topics(messages, "/tf", "/odom")[::2])
    for stamped in iter_stamped(copies):
        stamped.header.stamp.sec += 1_700_000_000
    assert assert_follows(
        read_recording(write_messages(tmp_path / "bag", sort_by_receive_time(messages + copies)))
    ).site


def test_arm_base_link_is_not_selected_as_the_base_frame(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        arm = Transform("base_link", "arm_base_link", 0, poses.from_planar((0.5, 0, 0)))
        bag.write_transforms([arm], static=True)
        RecordedRobot(scan_topic="").write_drive(bag)
    assert_follows(read_recording(bag.path, make_room_map()))


def test_object_tracked_by_a_stationary_robot_is_not_selected_as_the_robot(tmp_path):
    def write_tracked_object(now, pose):
        bag.write_transforms(
            [Transform("map", "cart", now, poses.from_planar((now - START_TIME, 1, 0)))]
        )

    with BagWriter(tmp_path / "bag") as bag:
        RecordedRobot(np.zeros((60, 3)), scan_topic="").write_drive(bag, write_tracked_object)
    assert "does not move" in read_recording(bag.path, make_room_map()).dropped[0]
    assert len(read_recording(bag.path, make_room_map(), base_frame="cart").demonstrations) == 1
