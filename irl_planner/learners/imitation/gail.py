"""Generative adversarial imitation learning (Ho and Ermon, 2016).

A discriminator D(state, turn) learns the probability that a step is the policy's. TRPO then lowers
the expected cost log D minus the policy's entropy. That is `fdiv` with the divergence gan and an
entropy term.

Departures from the paper:
- The cost is centred (see `trpo`). log D is negative, so a policy would otherwise lower its total
  cost by never reaching the goal.
- The discriminator's logit is bounded, as in `fdiv`.
"""

from irl_planner.learners.imitation.fdiv import FDiv


class Gail(FDiv):
    """`FDiv` with log D = -softplus(v), where v is the critic's output."""

    fixed_divergence = "gan"
    entropy_weight = 0.01
