"""The entry points of whole jobs, shared by the command line and the ROS nodes."""
