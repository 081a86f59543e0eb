"""Rollouts of the robot's motion: dynamics, MPPI costs, the pose search and the collision check."""
