# The occupancy map of corridor.sdf, in Gazebo's world frame.
image: map.png
resolution: 0.05
origin: [-2.2, -3.2, 0.0]
negate: 0
free_thresh: 0.196
occupied_thresh: 0.65
