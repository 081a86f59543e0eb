"""Each demonstration from a bag gets a map of the environment at the time it was driven."""

from dataclasses import replace

import numpy as np
import pytest
from bag_fixtures import (
    ANGLES,
    PILLAR,
    ROOM,
    ROUTE,
    START_TIME,
    RecordedRobot,
    assert_follows,
    cast_rays,
    compute_wall_distances,
    get_occupied_points,
    make_room_map,
    make_track,
    read_messages,
    read_recording,
    write_bag,
    write_messages,
)

from irl_planner.core import poses
from irl_planner.core.errors import InputError
from irl_planner.core.grid import Grid
from irl_planner.core.grid_map import GridMap
from irl_planner.core.paths import compute_path_length
from irl_planner.core.transforms import Transform
from irl_planner.io.bags.writer import BagWriter

BOX = (2.0, 1.5, 2.5, 2.0)  # an unmapped obstacle: left, bottom, right, top [m]


def get_value_at(grid_map, point, layer=None):
    raster = grid_map.layers[layer] if layer else grid_map.occupancy
    return raster[grid_map.grid.to_indices(point)]


def assert_accurate_map(demo, tolerance=0.08):
    """Assert that the map of `demo` shows the room, with walls accurate to `tolerance` [m]."""
    walls = get_occupied_points(demo.map)
    assert len(walls) > 400 and np.quantile(compute_wall_distances(walls), 0.99) < tolerance
    assert not demo.map.blocked[demo.map.grid.to_indices(demo.points)].any()
    assert get_value_at(demo.map, (6, 4)) == 0 and get_value_at(demo.map, (3.5, 3)) == -1


def insert_invalid_ranges(ranges):
    ranges[::11] = 0
    ranges[1::13] = np.nan
    ranges[2::17] = np.inf
    ranges[3::19] = -np.inf
    return ranges


@pytest.mark.parametrize(
    "overrides",
    [
        {"corrupt_ranges": insert_invalid_ranges},
        {"mount": (-0.1, 0.05, 0.2, 0, 0, 1, 0)},
        {"mount": (0.2, 0, 0.2, 1, 0, 0, 0)},
        {"mount": None},
    ],
    ids=["invalid ranges", "backwards", "upside down", "backwards and not in TF"],
)
def test_map_is_built_from_scans(tmp_path, overrides):
    demo = assert_follows(
        read_recording(write_bag(tmp_path / "bag", RecordedRobot(localised=False, **overrides)))
    )
    assert demo.site is None
    assert_accurate_map(demo)


def test_scan_matching_removes_odometry_drift_from_map_and_path(tmp_path):
    track = make_track(ROUTE)
    drift = np.linspace(0, 0.3, len(track))
    steps = np.diff(track[:, :2], axis=0, prepend=track[:1, :2]) @ (1, 1j)
    points = track[0, :2] @ (1, 1j) + np.cumsum(1.05 * steps * np.exp(1j * drift))
    odometry = np.column_stack([points.real, points.imag, track[:, 2] + drift])
    assert np.hypot(*(odometry - track)[-1, :2]) > 1
    recording = read_recording(
        write_bag(tmp_path / "bag", RecordedRobot(track, odometry, localised=False))
    )
    assert_accurate_map(assert_follows(recording, tolerance=0.1), tolerance=0.1)


def test_rays_without_a_return_mark_free_space(tmp_path):
    robot = RecordedRobot(localised=False, get_boxes=lambda elapsed: [PILLAR])
    demo = assert_follows(read_recording(write_bag(tmp_path / "bag", robot)))
    assert get_value_at(demo.map, (3, -2)) == 0 and get_value_at(demo.map, (3.5, 3)) == -1


def test_last_static_transform_is_used(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        bag.write_transforms(
            [Transform("base_link", "laser", 0, (1, 1, 0, 0, 0, 1, 0))], static=True
        )
        RecordedRobot(localised=False).write_drive(bag)
    assert_accurate_map(assert_follows(read_recording(bag.path)))


def test_unmapped_obstacle_is_added_only_to_the_demonstration_that_observed_it(tmp_path):
    def get_boxes(elapsed):
        return [ROOM, PILLAR, BOX] if elapsed < 22 else [ROOM, PILLAR]

    track = np.vstack([make_track(ROUTE, stop=6), make_track(ROUTE[::-1])])
    robot = RecordedRobot(track, get_boxes=get_boxes)
    first, second = read_recording(
        write_bag(tmp_path / "bag", robot, grid_map=make_room_map())
    ).demonstrations
    assert second.map is second.site is first.site and get_value_at(first.site, (2.25, 1.52)) == 0
    occupied = get_occupied_points(first.map)
    added = occupied[compute_wall_distances(occupied) > 0.1]
    assert len(added) >= 10 and compute_wall_distances(added, [BOX]).max() < 0.1


@pytest.mark.parametrize("grid_map", [None, make_room_map()], ids=["built", "static"])
@pytest.mark.parametrize(
    "get_position",
    [lambda t: (5, -0.8 + t), lambda t: (0.5 * t - 1, 1), lambda t: (4, 1) if t < 5 else (50, 50)],
    ids=["crosses", "follows", "steps aside"],
)
def test_moving_people_are_not_mapped_as_obstacles(tmp_path, grid_map, get_position):
    def get_boxes(elapsed):
        x, y = get_position(elapsed)
        return ROOM, PILLAR, (x - 0.15, y - 0.15, x + 0.15, y + 0.15)

    route = [(0, 1), (8, 1)]
    bag = write_bag(
        tmp_path / "bag", RecordedRobot(make_track(route), get_boxes=get_boxes), grid_map=grid_map
    )
    demo = assert_follows(read_recording(bag), route)
    assert compute_wall_distances(get_occupied_points(demo.map)).max() < 0.2


def test_segment_that_contradicts_the_map_is_dropped(tmp_path):
    bag = write_bag(tmp_path / "bag")
    smaller_map = make_room_map([(-1, 0, 9, 5)])
    assert "scans pass through the walls" in read_recording(bag, smaller_map).dropped[0]
    assert_follows(read_recording(bag, smaller_map, scan_topic=("none",)))
    displaced_map = replace(smaller_map, grid=replace(smaller_map.grid, origin=(50.0, 0.0, 0.0)))
    assert "100% of the path is not on free cells" in read_recording(bag, displaced_map).dropped[0]


def test_map_is_built_from_scans_if_the_robot_is_not_localised(tmp_path):
    bag = write_bag(tmp_path / "bag", RecordedRobot(localised=False), grid_map=make_room_map())
    recording = read_recording(bag)
    assert assert_follows(recording).site is None and "--map-frame odom" in recording.warnings[0]
    assert assert_follows(read_recording(bag, map_frame="odom")).site


def test_last_map_is_used_only_if_it_extends_the_current_map(tmp_path):
    full_map = make_room_map()
    partial_map = GridMap(
        full_map.grid, np.where(full_map.grid.compute_centres()[..., 0] < 2, full_map.occupancy, -1)
    )
    other_floor_map = make_room_map([(-1, 0, 9, 5)])
    for name, first, last in (("slam", partial_map, full_map), ("lift", full_map, other_floor_map)):
        with BagWriter(tmp_path / name) as bag:
            bag.write_map(START_TIME, first)
            RecordedRobot(make_track(ROUTE, stop=3)).write_drive(bag)
            bag.write_map(START_TIME + 24, last)
        assert (assert_follows(read_recording(bag.path)).site.occupancy == full_map.occupancy).all()


def test_costmaps_are_ignored_and_two_different_maps_require_map_topic(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        bag.write_grid(0, make_room_map([(-1, 0, 9, 5)]), "map", "/global_costmap/costmap")
        bag.write_grid(0, make_room_map([PILLAR]), "map", "/east/map")
        bag.write_grid(0, make_room_map(), "map", "/west/map")
        RecordedRobot().write_drive(bag)
    with pytest.raises(
        InputError, match=r"/east/map, /west/map contain different maps.* --map-topic"
    ):
        read_recording(bag.path)
    assert assert_follows(read_recording(bag.path, map_topic="west/map")).site
    with pytest.raises(InputError, match=r"--map-topic names /north.*/east/map"):
        read_recording(bag.path, map_topic="/north")


def test_static_layers_are_detected_or_requested_and_added_to_the_site(tmp_path):
    grass = (make_room_map().grid.compute_centres()[..., 0] > 5).astype(np.float32)
    paint = GridMap(Grid((2, 4), 1.0, (1.0, 0.0, np.pi / 2)), np.full((2, 4), 40, np.int8))
    with BagWriter(tmp_path / "bag") as bag:
        bag.write_map(0, make_room_map(grass=grass))
        RecordedRobot().write_drive(
            bag, lambda now, pose: bag.write_grid(now, paint, "map", "/semantic")
        )
    demo = assert_follows(read_recording(bag.path, layer=("paint=/semantic",)))
    assert demo.map is demo.site and (demo.map.layers["grass"] == grass).all()
    values = [get_value_at(demo.map, point, "paint") for point in ((0, 3.5), (2, 1))]
    assert values == pytest.approx([0.4, 0])
    assert list(read_recording(bag.path).map.layers) == ["grass"]
    with pytest.raises(InputError, match=r"--layer names /peple.*/semantic"):
        read_recording(bag.path, layer=("people=/peple",))


def test_time_varying_layer_is_sampled_at_the_closest_approach(tmp_path):
    def write_people_layer(now, pose):
        grid = make_room_map().grid
        positions = [(1, 2), (8, 5)] if now < START_TIME + 6 else [(7, 1)]
        occupancy = np.zeros(grid.shape, np.int8)
        for position in positions:
            occupancy[np.linalg.norm(grid.compute_centres() - position, axis=2) < 0.4] = 100
        bag.write_grid(now, GridMap(grid, occupancy), "map", "/robot/layers/people")

    with BagWriter(tmp_path / "bag") as bag:
        RecordedRobot().write_drive(bag, write_people_layer)
    demo = assert_follows(read_recording(bag.path, make_room_map()))
    assert [get_value_at(demo.map, point, "people") for point in ((1, 2), (7, 1), (8, 5))] == [
        1,
        1,
        0,
    ]
    assert not demo.site.layers


def test_patrol_without_stops_is_split_into_goal_directed_segments(tmp_path):
    lap = [(0, 1), (8, 1), (8, 5), (0, 5)]
    robot = RecordedRobot(make_track(lap * 2 + lap[:1], speed=1), scan_topic="")
    recording = read_recording(write_bag(tmp_path / "bag", robot), make_room_map())
    lengths = np.array([compute_path_length(demo.points) for demo in recording.demonstrations])
    chords = [compute_path_length(demo.points[[0, -1]]) for demo in recording.demonstrations]
    assert lengths.sum() == pytest.approx(48, abs=0.5) and (lengths / chords).max() < 1.3
    assert len({demo.run for demo in recording.demonstrations}) == 1


def test_detour_is_split_only_if_the_map_has_a_shortcut(tmp_path):
    route = [(1, 0), (1, 5), (3, 5), (3, 0)]
    bag = write_bag(tmp_path / "bag", RecordedRobot(make_track(route), scan_topic=""))
    assert_follows(read_recording(bag, make_room_map([ROOM, (1.9, -1, 2.1, 4.3)])), route)
    assert len(read_recording(bag, make_room_map([ROOM])).demonstrations) > 1


def write_cloud_bag(path, heights, boxes, *, localised, topics=("/points",)):
    """Write clouds of the sides of `boxes` at `heights` [m]; several heights also add the floor."""

    def write_clouds(now, pose):
        if round(now * 10) % 5 != 0:  # publish at 2 Hz
            return
        ranges = cast_rays(boxes, pose)
        beams = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
        rings = [(ranges, z) for z in heights]
        if len(heights) > 1:
            rings += [(np.minimum(ranges, radius), 0) for radius in np.arange(0.4, 6, 0.15)]
        points = np.vstack(
            [
                np.column_stack([beams * radii[:, None], np.full(len(radii), z)])
                for radii, z in rings
            ]
        )
        for topic in topics:
            bag.write_cloud(now, "laser", points - (0, 0, 0.5), topic)

    with BagWriter(path) as bag:
        mount = tuple(poses.from_planar((0, 0, 0), z=0.5))
        RecordedRobot(scan_topic="", localised=localised, mount=mount).write_drive(
            bag, write_clouds
        )
    return path


def test_planar_cloud_is_used_as_a_scan(tmp_path):
    bag = write_cloud_bag(tmp_path / "bag", [0.5], (ROOM, PILLAR), localised=False)
    assert_accurate_map(assert_follows(read_recording(bag)))


def test_clouds_give_terrain_without_a_map_and_obstacles_with_a_map(tmp_path):
    bag = write_cloud_bag(tmp_path / "bag", [0.3, 0.6, 0.9], (ROOM, PILLAR, BOX), localised=True)
    built_map = assert_follows(read_recording(bag)).map
    assert "slope" in built_map.layers and get_value_at(built_map, (6, 3)) == 0
    assert compute_wall_distances(get_occupied_points(built_map), (ROOM, PILLAR, BOX)).max() < 0.3
    updated_map = assert_follows(read_recording(bag, make_room_map())).map
    assert (
        not updated_map.layers
        and compute_wall_distances(get_occupied_points(updated_map), [BOX]).min() < 0.1
    )
    layered_map = assert_follows(read_recording(bag, make_room_map(), cloud_topic="/points")).map
    assert (
        get_value_at(layered_map, (6, 3), "obstacle_height")
        == 0
        < layered_map.layers["obstacle_height"].max()
    )


def test_two_cloud_topics_are_an_error_only_without_a_map(tmp_path):
    bag = write_cloud_bag(
        tmp_path / "bag", [0.5], (ROOM, PILLAR), localised=True, topics=("/a", "/b")
    )
    with pytest.raises(InputError, match=r"/a, /b all contain point clouds.*--cloud-topic"):
        read_recording(bag)
    assert read_recording(bag, cloud_topic="/b").used_inputs["clouds"] == "/b"
    assert "--cloud-topic" in read_recording(bag, make_room_map()).warnings[0]


def test_segment_is_dropped_if_the_scans_end_early(tmp_path):
    messages = read_messages(write_bag(tmp_path / "complete", RecordedRobot(localised=False)))
    kept = [
        (topic, message_type, receive_time_ns, message)
        for topic, message_type, receive_time_ns, message in messages
        if topic != "/scan" or receive_time_ns < (START_TIME + 4) * 1e9
    ]
    recording = read_recording(write_messages(tmp_path / "bag", kept))
    assert not recording.demonstrations and "too few scans" in recording.dropped[0]


def test_single_cloud_of_the_whole_site_gives_a_map(tmp_path):
    floor = Grid((160, 260), 0.05, (-2.5, -1.5, 0.0)).compute_centres().reshape(-1, 2)
    height = np.where(compute_wall_distances(floor, [PILLAR]) < 0.2, 0.8, 0.0)
    with BagWriter(tmp_path / "bag") as bag:
        RecordedRobot(scan_topic="").write_drive(bag)
        bag.write_cloud(START_TIME + 30, "map", np.column_stack([floor, height]), "/cloud_map")
    built_map = assert_follows(read_recording(bag.path)).map
    assert get_value_at(built_map, (9.5, 5)) == 0 and get_value_at(built_map, (3.5, 2.5)) == 100


@pytest.mark.parametrize("following_distance", [0.6, 1.5, 3])
def test_operator_following_in_a_corridor_does_not_bias_scan_matching(tmp_path, following_distance):
    def get_boxes(elapsed):
        x = 0.5 * elapsed - following_distance
        return (-99, 0, 99, 2), (x - 0.3, 0.75, x, 1.25)

    route = [(0, 1), (12, 1)]
    rng = np.random.default_rng(0)
    robot = RecordedRobot(make_track(route), localised=False, get_boxes=get_boxes)
    robot.corrupt_ranges = lambda ranges: ranges + rng.normal(0, 0.015, len(ranges))
    assert_follows(read_recording(write_bag(tmp_path / "bag", robot)), route, tolerance=0.25)


def test_debug_cloud_topic_is_ignored(tmp_path):
    bag = write_cloud_bag(
        tmp_path / "bag", [0.5], (ROOM, BOX), localised=True, topics=("/cost_cloud",)
    )
    assert "clouds" not in read_recording(bag, make_room_map()).used_inputs


def test_wheel_slip_in_a_turn_does_not_duplicate_walls(tmp_path):
    track = make_track(ROUTE)
    slip = poses.from_planar((*ROUTE[1], 0.25))
    corner = poses.invert_pose(poses.from_planar((*ROUTE[1], 0)))
    slipped = poses.to_planar(
        poses.compose_poses(poses.compose_poses(slip, corner), poses.from_planar(track))
    )
    odometry = np.where(track[:, 2:] > 0.5, slipped, track)
    recording = read_recording(
        write_bag(tmp_path / "bag", RecordedRobot(track, odometry, localised=False))
    )
    assert_accurate_map(assert_follows(recording, tolerance=0.1), tolerance=0.1)
