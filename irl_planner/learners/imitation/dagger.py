"""DAgger, dataset aggregation (Ross, Gordon and Bagnell, 2011).

Each iteration rolls out the policy, has the operator label every visited state with a turn, and
runs behaviour cloning on all labels so far. The first iteration uses the demonstrations, which
corresponds to β = 1 followed by β = 0.

Departures from the paper:
- An iteration takes a few gradient steps on a sample of the labels, instead of refitting to all.
- The operator of a recording cannot be queried (see `Demonstration.advice`), and is simulated as
  steering towards a lookahead point on the track.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from torch import Tensor

from irl_planner.config.training import TrainingSettings
from irl_planner.core.arrays import Floats, Ints
from irl_planner.learners.examples import Example
from irl_planner.learners.imitation.bc import BehaviourCloning
from irl_planner.learners.imitation.episodes import Episode, concatenate_to_tensor
from irl_planner.model.model import Model

_LOOKAHEAD = 3  # [policy steps] along the track
_MAX_LABELS_PER_EPISODE = 128  # in one update


class Dagger(BehaviourCloning):
    """Behaviour cloning that also trains on the states that the policy visits."""

    def __init__(
        self, settings: TrainingSettings, model: Model, examples: Sequence[Example]
    ) -> None:
        super().__init__(settings, model, examples)
        self._datasets: dict[Episode, tuple[Ints, Floats]] = {}

    def collect_training_data(self, episodes: Sequence[Episode]) -> tuple[Tensor, Tensor]:
        observations, labels = [], []
        for episode in episodes:
            cells, turns = self._extend_dataset(episode)
            indices = self.random.permutation(len(turns))[:_MAX_LABELS_PER_EPISODE]
            observations.append(episode.environment.compute_observations(cells[indices]))
            labels.append(turns[indices])
        return concatenate_to_tensor(observations), concatenate_to_tensor(labels)

    def _extend_dataset(self, episode: Episode) -> tuple[Ints, Floats]:
        """Add one iteration's labels, and return all (M, 2) cells and (M,) turns of `episode`."""
        if episode in self._datasets:
            cells, turns = self._datasets[episode]
            visited_cells = episode.sample_rollouts(self.policy, self.random, 1).cells
            cells = np.vstack([cells, visited_cells])
            turns = np.append(turns, _query_operator(episode, visited_cells))
        else:
            cells, turns = episode.demonstrated.cells, episode.demonstrated.turns
        self._datasets[episode] = cells, turns
        return cells, turns


def _query_operator(episode: Episode, cells: Ints) -> Floats:
    """Return the operator's (M,) turns [rad] at the (M, 2) `cells`."""
    points = cells[:, ::-1] + 0.5
    demonstration = episode.example.demonstration
    if demonstration.expert_policy is not None:
        grid = episode.example.feature_grid.lattice_grid.crop_window(episode.example.window)
        goal = demonstration.points[-1]
        targets = grid.to_cells(demonstration.expert_policy(grid.to_world(points), goal))
    else:
        _, nearest = KDTree(episode.track).query(points)
        targets = episode.track[np.minimum(nearest + _LOOKAHEAD, len(episode.track) - 1)]
    return episode.compute_turns(cells, targets - points)
