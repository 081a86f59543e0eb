"""Benchmarks of single algorithms: search, soft values, sampling, planning and MPPI."""
