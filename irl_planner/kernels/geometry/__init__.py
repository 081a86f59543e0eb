"""Raster geometry: distance transforms, ray casting, scan matching and ground estimation."""
