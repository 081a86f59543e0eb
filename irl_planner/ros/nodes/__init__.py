"""One module per ROS 2 node. `registry` lists the nodes."""
