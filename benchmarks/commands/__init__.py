"""Benchmarks of the commands and the Python entry points, each run in a new process."""
