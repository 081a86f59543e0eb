"""Expert intervention learning (Spencer, Choudhury, Barnes and others, 2020).

A takeover labels the robot's path as bad and the operator's as optimal. The absence of a takeover
labels the robot's path as acceptable. Takeovers are modelled by a hazard rate that is zero near the
operator's track and grows with the distance from it. With P(path) ∝ exp(-cost):

    L = -log E_P[exp(-hazard rate integrated along the path)]
        + max(cost(operator's path) - cost(abandoned plan) + margin, 0)

The first term is -log P(no takeover), which is indifferent between paths near the track. Its
gradient is a difference of expected visitations, as in `maxent`. The hinge applies only to a
demonstration that has an abandoned plan. An ordinary demonstration represents an operator who
supervises the same query and takes over whenever the robot's path deviates from the track.

Departures from the paper:
- The constraints are on the costs of whole paths, not on an action value.
- The intervention constraint is a likelihood, and so covers all of the robot's paths at once.
- Learning is by batches, not online.
"""

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.kernels.lattice import Lattice
from irl_planner.kernels.lattice.traces import Traces
from irl_planner.kernels.soft import soft_visitation
from irl_planner.learners.base import Learner, LossGradient
from irl_planner.learners.batch import Batch
from irl_planner.learners.examples import Example
from irl_planner.learners.path_sampling import get_full_window, resample_in_window

_ACCEPTABLE_DISTANCE = 2.0  # [cells] from the track, within which the hazard rate is zero
_HAZARD_COEFFICIENT = 0.03  # takeovers per cell of length, per squared cell of excess distance
_MAX_HAZARD_RATE = 30.0  # takeovers per cell of length; at this rate a takeover is certain
_MARGIN = 0.5  # per cell of the abandoned plan's length beyond the acceptable distance
_TOLERANCE = 0.02  # relative error of a visitation


class Eil(Learner):
    """Minimises the negative log-likelihood of no takeover, plus a hinge per abandoned plan."""

    def compute_loss_and_gradient(
        self, batch: Batch, lattice: Lattice, progress_fraction: float = 1.0
    ) -> LossGradient:
        hazard_rates = [_compute_hazard_rate(example) for example in batch.examples]
        queries = batch.make_queries(hazard_rates, weight=1.0) + batch.make_queries(weight=-1.0)
        log_z, gradient = soft_visitation(lattice, queries, _TOLERANCE)
        no_takeover_log_z, free_log_z = log_z.reshape(2, -1)
        loss = free_log_z.sum() - no_takeover_log_z.sum()

        for example, window in zip(batch.examples, batch.windows, strict=True):
            demonstration = example.demonstration
            if demonstration.abandoned is None:
                continue
            operator_path = resample_in_window(example, demonstration.points, 1.0)
            abandoned_path = resample_in_window(example, demonstration.abandoned, 1.0)
            traces = Traces.from_polylines([operator_path, abandoned_path])
            _, abandoned_deviation = _measure_deviating_lengths(example, traces)
            margin = _MARGIN * abandoned_deviation
            operator_cost, abandoned_cost = traces.compute_path_costs(lattice.cost, window)
            hinge = operator_cost - abandoned_cost + margin
            if margin > 0 and hinge > 0:
                loss += hinge
                step_signs = np.where(traces.path_indices == 0, 1.0, -1.0)
                traces.add_visitation(gradient, window, step_signs)
        return LossGradient(loss, gradient)


def _compute_hazard_rate(example: Example) -> Floats:
    """Return the takeovers per cell of length, over the window of `example`."""
    excess_distance = np.maximum(example.distance.astype(np.float32) - _ACCEPTABLE_DISTANCE, 0)
    return np.asarray(np.minimum(_HAZARD_COEFFICIENT * excess_distance**2, _MAX_HAZARD_RATE))


def _measure_deviating_lengths(example: Example, traces: Traces) -> Floats:
    """Return each path's length [cells] beyond the acceptable distance from the track."""
    is_deviating = (example.distance > _ACCEPTABLE_DISTANCE).astype(np.float32)
    return traces.compute_path_costs(is_deviating[..., None], get_full_window(example))
