"""Comparisons of the learning methods. benchmarks/compare.py runs them."""
