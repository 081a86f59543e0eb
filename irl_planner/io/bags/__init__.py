"""Reading ROS 1 and ROS 2 bags, and writing ROS 2 bags, without ROS."""
