"""Compiled inner loops on plain arrays, by subject.

Where a subject runs on both devices, `cpu.py` and `cuda.py` hold the loops, and both call the same
device functions for the arithmetic of one cell or one trajectory.
"""
