"""Extraction of demonstrations from a bag, whose file formats `io.bags` reads.

`reader.read_bag` runs these steps:

1. `contents` reads the poses, scans and grids in one pass.
2. `clock_segments` splits the bag at resets of the clock.
3. `pose_source` selects the robot's pose among the TF links and pose topics, using `frames`.
4. `grids`, `lasers` and `cloud_topic` select the map, layer and sensor topics.
5. `demonstration_extractor` transforms the track to the map frame (`localization`), splits it into
   segments, and obtains a map for each segment from `map_builder`.
"""
