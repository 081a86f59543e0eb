"""Feature rasters that are computed from a map and read by the cost models."""
