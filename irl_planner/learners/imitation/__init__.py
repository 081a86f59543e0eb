"""Imitation learning: methods that learn a policy, one per module.

A policy's action is a *turn*: its heading [rad] relative to the goal-direction field (see
`planning.policy_environment`). `episodes` and `trpo` also serve `irl.gcl` and `irl.airl`.
"""
