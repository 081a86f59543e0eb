"""The local controller: cost tables around the robot, MPPI and the collision check."""
