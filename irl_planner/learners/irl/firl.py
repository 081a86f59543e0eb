"""f-IRL: state-marginal matching (Ni, Sikchi, Wang, Gupta, Lee and Eysenbach, 2020).

The loss is an f-divergence between the demonstrated and the planned density of positions. With
u = demonstrated density / planned density and h = f(u) - u f'(u), its gradient is a covariance over
the planned paths:

    ∂L/∂cost = -Cov(sum of h along a path, the path's visitation)

Departures from the paper:
- The inner policy is the exact soft planner, not SAC.
- Each demonstration has a separate pair of densities, both of them kernel density estimates.
- Paths differ in length, so h is centred.
"""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter

from irl_planner.config.training import TrainingSettings
from irl_planner.core.arrays import Floats
from irl_planner.core.errors import InputError
from irl_planner.kernels.lattice import Lattice
from irl_planner.kernels.lattice.traces import Traces
from irl_planner.learners.base import Learner, LossGradient
from irl_planner.learners.batch import Batch
from irl_planner.learners.examples import Example
from irl_planner.learners.path_sampling import get_full_window, make_snapped_trace, sample_traces

_DENSITY_FLOOR = 0.02  # fraction of the peak demonstrated density, added to both to bound u
_MIN_BANDWIDTH = 1.0  # [cells] standard deviation of the density kernel
_TOLERANCE = 0.01  # error of the soft values that the paths are sampled from

GENERATORS: dict[str, Callable[[Floats], tuple[Floats, Floats]]] = {
    "kl": lambda u: (u * np.log(u), -u),
    "reverse-kl": lambda u: (-np.log(u), 1 - np.log(u)),
    "js": lambda u: ((u * np.log(u) - (1 + u) * np.log((1 + u) / 2)) / 2, -np.log((1 + u) / 2) / 2),
}
"""For each divergence, the function that returns f(u) and h(u)."""


class FIrl(Learner):
    """Minimises the `divergence` between the demonstrated and the planned density of positions."""

    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__(settings)
        if settings.divergence not in GENERATORS:
            raise InputError(
                f"the method firl has no divergence '{settings.divergence}'; "
                f"set training.divergence to one of {', '.join(GENERATORS)}"
            )
        self._random = np.random.default_rng(settings.seed)

    def compute_loss_and_gradient(
        self, batch: Batch, lattice: Lattice, progress_fraction: float = 1.0
    ) -> LossGradient:
        generator = GENERATORS[self.settings.divergence]
        loss = 0.0
        gradient = np.zeros_like(lattice.cost)
        for example, query in zip(batch.examples, batch.queries, strict=True):
            assert query.window is not None
            paths, _ = sample_traces(
                lattice, query, self.settings.samples, self._random, _TOLERANCE
            )
            demonstrated_density, _ = self._estimate_density(example, make_snapped_trace(example))
            planned_density, mean_length = self._estimate_density(example, paths)
            floor = _DENSITY_FLOOR * demonstrated_density.max()
            f, h = generator((demonstrated_density + floor) / (planned_density + floor))
            loss += float(((planned_density + floor) * f).sum())

            # The derivative of the loss with respect to the mean planned visitation of each cell.
            centred_h = self._blur_raster(h - (planned_density * h).sum()) / mean_length
            path_sums = paths.compute_path_costs(
                centred_h[..., None].astype(np.float32), get_full_window(example)
            )
            path_weights = (path_sums.mean() - path_sums) / (paths.count - 1)
            paths.add_visitation(gradient, query.window, path_weights[paths.path_indices])
        return LossGradient(loss, gradient)

    def _estimate_density(self, example: Example, traces: Traces) -> tuple[Floats, float]:
        """Return the normalised density over the window, and the mean path length [cells]."""
        visitation = np.zeros((*example.distance.shape, 1), np.float32)
        traces.add_visitation(visitation, get_full_window(example), 1 / traces.count)
        density = self._blur_raster(visitation[..., 0])
        return density / density.sum(), float(density.sum())

    def _blur_raster(self, raster: Floats) -> Floats:
        bandwidth = max(self.settings.path_noise, _MIN_BANDWIDTH)
        return np.asarray(gaussian_filter(raster, bandwidth, truncate=3))
