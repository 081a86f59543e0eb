"""Benchmarks of whole subsystems: bag import, terrain mapping, training and the ROS nodes."""
