"""A prior under which visited cells cost less than the cells around them.

The likelihood of a path, given its endpoints, does not depend on terrain that no shortcut crosses.
Without this prior, a few demonstrations could be explained by any spurious feature, and a lawn that
the operator never entered would keep a low cost.
"""

import torch
from torch import Tensor

from irl_planner.learners.batch import Batch

_INVERSE_TEMPERATURE = 2.0  # β; a higher value explains a preference with less contrast in cost


def compute_visited_prior_gradient(batch: Batch, scores: Tensor) -> Tensor:
    """Return the gradient of the prior's loss, summed over `batch`, with respect to `scores`.

    `scores` is the (rows, columns) direction-independent harmonic. An example's loss is the mean of
    -log P(cell) along its snapped path, where P(cell) ∝ exp(-β · score) over its window.
    """
    is_blocked = torch.from_numpy(batch.moves == 0).to(scores.device)
    logits = (-_INVERSE_TEMPERATURE * scores).masked_fill(is_blocked, -torch.inf)
    gradient = torch.zeros_like(scores)
    for example, query in zip(batch.examples, batch.queries, strict=True):
        assert query.window is not None
        window_logits = logits[query.window]
        gradient[query.window] -= window_logits.flatten().softmax(dim=0).view_as(window_logits)
        rows, columns = (example.cells - example.cells[0] + query.start).T
        gradient[rows, columns] += 1 / len(rows)
    return _INVERSE_TEMPERATURE * gradient
