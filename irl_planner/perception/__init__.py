"""Sensor processing: live obstacle detection, and maps built from recorded scans and clouds.

`messages` converts ROS messages to arrays for both.

A live scan becomes obstacles in `obstacle_memory` (`ObstacleMemory.add_scan`), whose docstring
names each step. Its input is the rays of `scan_rays` (LaserScan) or `cloud_rays`
(PointCloud2).

Maps for training are built by `scan_maps`, from the scans along a demonstration. For point clouds,
`cloud_keyframes` holds the input and `terrain_ground` the ground filter of `io.terrain`.
"""
