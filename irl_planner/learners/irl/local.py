"""IRL by local sampling (Kalakrishnan, Pastor, Righetti and Schaal, 2013).

The update is that of `relent`, but the paths are sampled near each demonstration, which therefore
need only be locally optimal. Other routes are never sampled.

Departures from the paper:
- The samples are lattice paths under a wide `tracking_penalty`, not smooth Gaussian perturbations,
  and their weights are divided by that proposal's density.
- The prior on the weights is Gaussian, not L1.
- The demonstration is a distribution of paths near the track (see `FixedProposalLearner`).
"""

from irl_planner.core.arrays import Floats
from irl_planner.learners.examples import Example
from irl_planner.learners.irl.importance import FixedProposalLearner
from irl_planner.learners.tracking_penalty import compute_tracking_penalty

_MIN_PROPOSAL_NOISE = 5.0  # [cells]
_PROPOSAL_NOISE_FACTOR = 1.5  # on `path_noise`


class LocalSampling(FixedProposalLearner):
    """Samples under a wider tracking penalty than the one that represents the demonstration."""

    def compute_proposal_penalty(self, example: Example) -> Floats:
        noise = max(_MIN_PROPOSAL_NOISE, _PROPOSAL_NOISE_FACTOR * self.settings.path_noise)
        return compute_tracking_penalty(example, noise)
