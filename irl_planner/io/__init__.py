"""File formats: maps, point clouds, CSV tables and bags. Imports neither torch nor ROS."""
