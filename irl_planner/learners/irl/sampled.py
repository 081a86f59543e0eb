"""MaxEnt IRL (Ziebart, Maas, Bagnell and Dey, 2008) with a Monte Carlo gradient.

The update lowers the cost along paths sampled near the track, and raises it along paths sampled
from P(path) ∝ exp(-cost). The samples are exact, so the difference of their mean visitations is an
unbiased estimate of the gradient in `maxent`.

Departures from the paper: the expected visitations are sampled. Otherwise as in `maxent`, with the
same tracking penalty, the same two phases and the same limit on the scale of the cost.
"""

from dataclasses import replace

import numpy as np

from irl_planner.config.training import TrainingSettings
from irl_planner.kernels.lattice import Lattice, Query
from irl_planner.kernels.lattice.traces import Traces
from irl_planner.learners.base import Learner, LossGradient
from irl_planner.learners.batch import Batch
from irl_planner.learners.irl.maxent import BARRIER_PHASE_FRACTION, project_out_scale_gradient
from irl_planner.learners.path_sampling import make_snapped_trace, sample_traces
from irl_planner.learners.tracking_penalty import compute_tracking_penalty

_TOLERANCE = 0.01  # error of the soft values that the paths are sampled from


class SampledMaxEnt(Learner):
    """Has the loss of `MaxEnt`, and estimates its gradient from `samples` paths per term."""

    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__(settings)
        self._random = np.random.default_rng(settings.seed)

    def compute_loss_and_gradient(
        self, batch: Batch, lattice: Lattice, progress_fraction: float = 1.0
    ) -> LossGradient:
        noise = self.settings.path_noise
        use_barrier = progress_fraction < BARRIER_PHASE_FRACTION
        loss = 0.0
        gradient = np.zeros_like(lattice.cost)
        for example, query in zip(batch.examples, batch.queries, strict=True):
            assert query.window is not None
            planned, log_z = self._sample_traces(lattice, query)
            if noise:
                penalty = compute_tracking_penalty(example, noise, use_barrier)
                penalised_query = replace(query, extra=penalty)
                demonstrated, demonstrated_log_z = self._sample_traces(lattice, penalised_query)
            else:
                demonstrated = make_snapped_trace(example)
                demonstrated_log_z = -demonstrated.compute_path_costs(lattice.cost, query.window)[0]
            loss += log_z - demonstrated_log_z
            demonstrated.add_visitation(gradient, query.window, 1 / demonstrated.count)
            planned.add_visitation(gradient, query.window, -1 / planned.count)
        is_validation = progress_fraction >= 1
        if noise and not use_barrier and not is_validation:
            gradient = project_out_scale_gradient(batch, lattice, gradient)
        return LossGradient(loss, gradient)

    def _sample_traces(self, lattice: Lattice, query: Query) -> tuple[Traces, float]:
        return sample_traces(lattice, query, self.settings.samples, self._random, _TOLERANCE)
