"""Data types that all other packages share. Imports neither torch, Numba nor ROS."""
