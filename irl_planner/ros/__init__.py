"""The ROS 2 interface: nodes that connect the library to topics, services and actions."""
