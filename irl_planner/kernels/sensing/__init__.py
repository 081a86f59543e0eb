"""Kernels of live perception: obstacle points, observed space and scan-to-map alignment."""
