"""Inverse reinforcement learning: methods that learn a cost, one per module."""
