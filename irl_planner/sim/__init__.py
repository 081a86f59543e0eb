"""Generated worlds, the robot simulator and the simulated operator."""
