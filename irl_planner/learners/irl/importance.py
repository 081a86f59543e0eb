"""Base classes that estimate the partition function Z by importance sampling.

A path sampled from a proposal q has the weight exp(-cost(path)) / q(path). Z is split into the sum
over the paths that represent the demonstration and the sum over all other, candidate paths:

    L = log(Z_demonstrated + Z_candidates) - log Z_demonstrated

Estimating the two sums separately keeps the likelihood below 1 when no candidate is near the track.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from irl_planner.config.training import TrainingSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.grid import Window
from irl_planner.kernels.lattice import Lattice, Query
from irl_planner.kernels.lattice.traces import Traces
from irl_planner.learners.base import Learner, LossGradient
from irl_planner.learners.batch import Batch
from irl_planner.learners.examples import Example
from irl_planner.learners.path_sampling import get_full_window, make_snapped_trace, sample_traces
from irl_planner.learners.tracking_penalty import compute_tracking_penalty

_PROPOSAL_COST = 2.5  # per cell of length; about that of free space before training


class WeightedPaths(NamedTuple):
    """Sampled paths, each of which contributes exp(log weight - cost) to the estimate of Z."""

    traces: Traces
    log_weights: Floats
    """(paths,); -inf excludes a path."""


class ImportanceLearner(Learner):
    """Minimises an importance-sampled estimate of the negative log-likelihood."""

    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__(settings)
        self._random = np.random.default_rng(settings.seed)
        self._effective_sample_sizes: list[float] = []

    @abstractmethod
    def get_samples(self, example: Example) -> Sequence[WeightedPaths]:
        """Return the paths that represent `example`, followed by one or more sets of candidates."""

    def compute_loss_and_gradient(
        self, batch: Batch, lattice: Lattice, progress_fraction: float = 1.0
    ) -> LossGradient:
        loss = 0.0
        gradient = np.zeros_like(lattice.cost)
        for example, window in zip(batch.examples, batch.windows, strict=True):
            samples = self.get_samples(example)
            loss += self._accumulate_gradient(samples, lattice.cost, window, gradient)
        return LossGradient(loss, gradient)

    def pop_metrics(self) -> dict[str, float]:
        """Return the candidates' mean effective sample size since the previous call."""
        sizes = self._effective_sample_sizes
        self._effective_sample_sizes = []
        return {"effective_samples": float(np.mean(sizes))} if sizes else {}

    def _accumulate_gradient(
        self, samples: Sequence[WeightedPaths], cost: Floats, window: Window, gradient: Floats
    ) -> float:
        """Add the gradient of one example to `gradient`, and return its loss."""
        log_terms = [
            paths.log_weights - paths.traces.compute_path_costs(cost, window) for paths in samples
        ]
        candidate_log_terms = np.concatenate(log_terms[1:])
        demonstrated_log_z = logsumexp(log_terms[0])
        candidate_log_z = logsumexp(candidate_log_terms)
        if candidate_log_z == -np.inf:
            return 0.0
        log_z = np.logaddexp(demonstrated_log_z, candidate_log_z)
        squared_weights = np.exp(2 * (candidate_log_terms - candidate_log_z))
        self._effective_sample_sizes.append(1 / squared_weights.sum())
        path_weights = [-np.exp(terms - log_z) for terms in log_terms]
        path_weights[0] += np.exp(log_terms[0] - demonstrated_log_z)
        for paths, weights in zip(samples, path_weights, strict=True):
            paths.traces.add_visitation(gradient, window, weights[paths.traces.path_indices])
        return float(log_z - demonstrated_log_z)


class FixedProposalLearner(ImportanceLearner):
    """Samples once for each example, from q ∝ exp(-(uniform cost + proposal penalty)).

    The demonstration is represented by samples under its `tracking_penalty`. As they are never
    resampled, that penalty keeps its barrier throughout training, unlike in `maxent`.
    """

    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__(settings)
        self._samples: dict[Example, Sequence[WeightedPaths]] = {}

    @abstractmethod
    def compute_proposal_penalty(self, example: Example) -> Floats | float:
        """Return the proposal's additional cost per cell of length over the window of `example`."""

    def get_samples(self, example: Example) -> Sequence[WeightedPaths]:
        if example not in self._samples:
            self._samples[example] = self._generate_samples(example)
        return self._samples[example]

    def _generate_samples(self, example: Example) -> Sequence[WeightedPaths]:
        noise = self.settings.path_noise
        proposal_penalty = self.compute_proposal_penalty(example)
        candidates, candidate_log_weights = self._sample_proposal(example, proposal_penalty)
        if not noise:
            snapped = make_snapped_trace(example)
            is_distinct = [
                not np.array_equal(steps, snapped.steps) for steps in candidates.split_by_path()
            ]
            return (
                WeightedPaths(snapped, np.zeros(1)),
                WeightedPaths(candidates, np.where(is_distinct, candidate_log_weights, -np.inf)),
            )

        # A path with the penalty φ counts as demonstrated by exp(-φ), and as a candidate otherwise.
        window = get_full_window(example)
        penalty = compute_tracking_penalty(example, noise)
        demonstrated, demonstrated_log_weights = self._sample_proposal(example, penalty)
        demonstrated_penalties = demonstrated.compute_path_costs(penalty[..., None], window)
        candidate_penalties = candidates.compute_path_costs(penalty[..., None], window)
        candidate_log_fractions = np.log(np.maximum(-np.expm1(-candidate_penalties), 1e-30))
        return (
            WeightedPaths(demonstrated, demonstrated_log_weights - demonstrated_penalties),
            WeightedPaths(candidates, candidate_log_weights + candidate_log_fractions),
        )

    def _sample_proposal(self, example: Example, penalty: Floats | float) -> WeightedPaths:
        """Return paths from the proposal q with `penalty`, weighted by 1 / (sample count · q)."""
        window = get_full_window(example)
        sample_count = self.settings.samples
        cost = (np.full(example.distance.shape, _PROPOSAL_COST, np.float32) + penalty)[..., None]
        lattice = Lattice(cost, example.feature_grid.moves[example.window])
        start, goal = example.cells[[0, -1]] - [span.start for span in example.window]
        query = Query(start, goal, window, example.max_path_length)
        traces, log_z = sample_traces(lattice, query, sample_count, self._random)
        log_weights = traces.compute_path_costs(lattice.cost, window) + log_z - np.log(sample_count)
        return WeightedPaths(traces, log_weights)
