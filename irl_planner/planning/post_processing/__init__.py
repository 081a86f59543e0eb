"""Smoothing and lateral correction of a planned path."""
