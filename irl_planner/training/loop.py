"""The training loop of all methods and cost models.

Each step plans a batch of queries, compares the plans with the demonstrations, and updates the
feature cost, the policy or the site residuals.
"""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from irl_planner.config.training import TrainingSettings
from irl_planner.core.progress import ProgressCallback
from irl_planner.kernels.lattice import Lattice
from irl_planner.learners.base import Learner
from irl_planner.learners.batch import Batch
from irl_planner.learners.examples import Example
from irl_planner.learners.imitation.base import PolicyLearner
from irl_planner.learners.methods import METHODS, MetricsReporter
from irl_planner.learners.optimizers.gradient_descent import AdamOptimizer, Optimizer
from irl_planner.learners.optimizers.site_residual import (
    SiteResidualOptimizer,
    precompute_harmonics,
)
from irl_planner.learners.process_group import ProcessGroup
from irl_planner.model.costs.feature_cost import FeatureCost
from irl_planner.model.model import Model

_VALIDATION_COUNT = 10  # validation points per training run, at most
# Fraction of the steps before early stopping applies. The cost of an early model is flat, which
# spreads its probability over many paths and makes its validation loss misleadingly low.
_WARM_UP_FRACTION = 1 / 3
_LOSS_TOLERANCE = 0.15  # fraction above the best validation loss that still counts as noise
_BATCHES_PER_BOOSTING_ROUND = 3  # every tree slows later passes, so rounds are large and few
_MAX_TRACKING_EPISODES = 24  # training episodes on which a policy's error is measured
_SITE_BATCH_SIZE = 4  # examples
_MIN_SITE_STEPS = 24
_MAX_SITE_STEPS = 2500

_StepResult = TypeVar("_StepResult")

Record = dict[str, float]
"""An entry of the training curve: step, training_loss and, with held-out data, validation_loss.

Importance samplers add effective_samples.
"""


class ValidationPoint(NamedTuple):
    """The model and its losses at one point of the training curve."""

    model: Model
    record: Record
    progress_fraction: float
    """Fraction of the steps that is complete."""
    is_acceptable: bool
    """Whether the loss is good enough for this model to replace that of an earlier point."""


@dataclass(frozen=True)
class TrainingLoop:
    """Fits the components of a model to examples. Every loss is a mean over examples.

    Batches are lists of example names, so that all processes draw the same batches.
    """

    examples: Mapping[str, Example]
    """The examples of this process, by name."""
    settings: TrainingSettings
    device: str
    process_group: ProcessGroup
    progress: ProgressCallback
    map_count: int = 1
    """Number of distinct maps among the examples of all processes."""

    def fit_model(
        self,
        model: Model,
        training_names: Sequence[str],
        validation_names: Sequence[str] = (),
        early_stopping: bool = False,
        history: Sequence[Record] = (),
    ) -> Iterator[ValidationPoint]:
        """Return the training curve of the method's policy if it has one, and else of its cost.

        Training advances as the iterator is consumed, except that a cost that precedes a policy
        is fitted before this call returns.

        Args:
            model: The initial model, which is not modified.
            training_names: The examples to train on.
            validation_names: The held-out examples, on which `validation_loss` is computed.
            early_stopping: Whether the fit of a cost ends once the validation loss has been
                clearly worse than its minimum at `settings.patience` consecutive points.
            history: The curve of an interrupted fit of the cost, which resumes after it.
        """
        method = METHODS[self.settings.method]
        cost_curve: Iterator[ValidationPoint] = iter(())
        if method.cost:
            cost_curve = self._fit_feature_cost(
                model, training_names, validation_names, early_stopping, history
            )
        if not method.policy:
            return cost_curve
        for point in cost_curve:
            if point.is_acceptable:
                model = point.model
        return self._fit_policy(model, method.policy, training_names, validation_names)

    def fit_sites(
        self,
        model: Model,
        learner: Learner,
        make_batches: Callable[[list[str]], list[list[str]]] | None = None,
    ) -> Model:
        """Return `model` with site residuals that `learner` has fitted. No example is held out.

        `make_batches` receives the names of the examples that have a site, and returns the batch
        of each step. The default is shuffled epochs.
        """
        optimizer = SiteResidualOptimizer(model, list(self.examples.values()), self.process_group)
        names = sorted(optimizer.site_indices)
        if not names:
            return model
        feature_cost = copy.deepcopy(model.feature_cost).to(self.device)
        # The feature cost is constant here, so its output replaces the features of each example.
        examples = precompute_harmonics(self._get_local_examples(names), feature_cost, self.device)
        site_loop = replace(self, examples={example.name: example for example in examples})
        batches = (make_batches or self._make_site_batches)(names)

        def compute_harmonics(batch: Batch) -> Tensor:
            return batch.features + optimizer.compute_harmonics(batch)

        update = partial(
            site_loop._update_cost, learner, optimizer, feature_cost, compute_harmonics
        )
        for _ in self._run_steps("learning site residuals", update, batches, len(batches)):
            pass  # there is nothing to validate on
        return replace(model, sites=optimizer.get_sites())

    def count_steps(self, example_count: int) -> int:
        """Return the number of updates for a training set of `example_count` examples."""
        steps_per_epoch = math.ceil(example_count / self.settings.batch_size)
        return min(self.settings.steps, self.settings.epochs * steps_per_epoch)

    def _run_steps(
        self,
        task: str,
        update: Callable[[list[str], float], _StepResult],
        batches: Iterable[list[str]],
        step_count: int,
        completed_steps: int = 0,
    ) -> Iterator[tuple[int, list[_StepResult]]]:
        """Call `update(batch, progress_fraction)` for each step, and report progress as `task`.

        At each validation point, yield the step and the results of `update` since the previous
        point. The last step is always such a point. The first `completed_steps` are skipped.
        """
        validation_interval = math.ceil(step_count / _VALIDATION_COUNT)
        remaining_batches = itertools.islice(batches, completed_steps, step_count)
        results = []
        for step, names in enumerate(remaining_batches, completed_steps + 1):
            results.append(update(names, (step - 1) / step_count))
            self.progress(task, step, step_count)
            if (step_count - step) % validation_interval == 0:
                yield step, results
                results = []

    def _fit_feature_cost(
        self,
        model: Model,
        training_names: Sequence[str],
        validation_names: Sequence[str],
        early_stopping: bool,
        history: Sequence[Record],
    ) -> Iterator[ValidationPoint]:
        method = METHODS[self.settings.method]
        assert method.cost is not None
        # Some learners are stateful, so each fit has its own: no track may leak between folds.
        learner = method.cost(self.settings)
        auxiliary = method.auxiliary(self.settings) if method.auxiliary else learner
        feature_cost = copy.deepcopy(model.feature_cost).to(self.device)
        optimizer, batch_size, step_count = self._make_optimizer(feature_cost, len(training_names))

        def compute_harmonics(batch: Batch) -> Tensor:
            return feature_cost(batch.features)

        update = partial(self._update_cost, learner, optimizer, feature_cost, compute_harmonics)
        batches = self._iter_batches(training_names, batch_size)
        completed_steps = int(history[-1]["step"]) if history else 0
        best_loss = math.inf
        non_improving_count = 0
        for step, losses in self._run_steps(
            "learning", update, batches, step_count, completed_steps
        ):
            record: Record = {"step": step, "training_loss": float(np.mean(losses))}
            if isinstance(learner, MetricsReporter):
                record.update(learner.pop_metrics())
            if validation_names:
                loss = self._compute_validation_loss(auxiliary, feature_cost, validation_names)
                record["validation_loss"] = loss
                if early_stopping and (step - 1) / step_count > _WARM_UP_FRACTION:
                    best_loss = min(best_loss, loss)
                    is_worse = loss - best_loss > _LOSS_TOLERANCE * abs(best_loss)
                    non_improving_count = non_improving_count + 1 if is_worse else 0
            snapshot = replace(model, feature_cost=copy.deepcopy(feature_cost).cpu())
            yield ValidationPoint(snapshot, record, step / step_count, non_improving_count == 0)
            if non_improving_count >= self.settings.patience:
                return

    def _fit_policy(
        self,
        model: Model,
        learner_type: type[PolicyLearner],
        training_names: Sequence[str],
        validation_names: Sequence[str],
    ) -> Iterator[ValidationPoint]:
        """Yield the policy's curve. A point is acceptable only if its loss is the lowest so far.

        An adversarial loss does not measure progress, so the losses are tracking errors [m].
        """
        learner = learner_type(
            self.settings, model, [self.examples[name] for name in training_names]
        )

        def update_policy(names: Sequence[str], progress_fraction: float) -> None:
            episodes = [learner.episodes[self.examples[name]] for name in names]
            learner.update_policy(episodes, progress_fraction)

        def compute_mean_error(names: Sequence[str]) -> float:
            episodes = (learner.episodes[self.examples[name]] for name in names)
            errors = [episode.compute_tracking_error(learner.policy) for episode in episodes]
            return float(np.mean(errors))

        batches = self._iter_batches(training_names, self.settings.batch_size)
        step_count = self.count_steps(len(training_names))
        stride = math.ceil(len(training_names) / _MAX_TRACKING_EPISODES)
        best_loss = math.inf
        for step, _ in self._run_steps("learning the policy", update_policy, batches, step_count):
            loss = compute_mean_error(training_names[::stride])
            record: Record = {"step": step, "training_loss": loss}
            if validation_names:
                loss = compute_mean_error(validation_names)
                record["validation_loss"] = loss
            best_loss = min(best_loss, loss)
            snapshot = replace(model, policy=copy.deepcopy(learner.policy))
            yield ValidationPoint(snapshot, record, step / step_count, loss == best_loss)

    def _update_cost(
        self,
        learner: Learner,
        optimizer: Optimizer,
        feature_cost: FeatureCost,
        compute_harmonics: Callable[[Batch], Tensor],
        names: Sequence[str],
        progress_fraction: float,
    ) -> float:
        """Apply one update with the gradients of all processes, and return the mean loss."""
        local_results = []
        if batch := self._make_local_batch(names):
            harmonics = compute_harmonics(batch)
            detached_harmonics = harmonics.detach().requires_grad_()
            cell_costs = feature_cost.compute_cell_costs(detached_harmonics)
            loss, cost_gradient = learner.compute_loss_and_gradient(
                batch, _make_lattice(batch, cell_costs), progress_fraction
            )
            (harmonics_gradient,) = torch.autograd.grad(
                cell_costs, detached_harmonics, torch.as_tensor(cost_gradient)
            )
            local_gradients = optimizer.compute_gradients(batch, harmonics, harmonics_gradient)
            local_results.append((float(loss), local_gradients))
        losses, gradients = zip(*self.process_group.all_gather(local_results), strict=True)
        mean_loss = sum(losses) / len(names)
        optimizer.apply_gradients(list(gradients), len(names), mean_loss, progress_fraction)
        return float(mean_loss)

    @torch.no_grad()
    def _compute_validation_loss(
        self, learner: Learner, feature_cost: FeatureCost, names: Sequence[str]
    ) -> float:
        batch_size = self.settings.batch_size
        losses = []
        for start in range(0, len(names), batch_size):
            if batch := self._make_local_batch(names[start : start + batch_size]):
                cell_costs = feature_cost.compute_cell_costs(feature_cost(batch.features))
                lattice = _make_lattice(batch, cell_costs)
                losses.append(float(learner.compute_loss_and_gradient(batch, lattice).loss))
        return sum(self.process_group.all_gather(losses)) / len(names)

    def _make_optimizer(
        self, feature_cost: FeatureCost, example_count: int
    ) -> tuple[Optimizer, int, int]:
        """Return the optimizer of `feature_cost`, its batch size and its number of steps."""
        batch_size = self.settings.batch_size
        step_count = self.count_steps(example_count)
        if feature_cost.kind == "trees":
            # Imported here because LightGBM is slow to import.
            from irl_planner.learners.optimizers.boosting import BoostingOptimizer

            return (
                BoostingOptimizer(feature_cost, self.settings),  # type: ignore[arg-type]
                batch_size * _BATCHES_PER_BOOSTING_ROUND,
                math.ceil(step_count / _BATCHES_PER_BOOSTING_ROUND),
            )
        adam = AdamOptimizer(feature_cost, self.settings, example_count, self.map_count, step_count)
        return adam, batch_size, step_count

    def _get_local_examples(self, names: Sequence[str]) -> list[Example]:
        return [self.examples[name] for name in names if name in self.examples]

    def _make_local_batch(self, names: Sequence[str]) -> Batch | None:
        examples = self._get_local_examples(names)
        return Batch(examples, self.device) if examples else None

    def _make_site_batches(self, names: list[str]) -> list[list[str]]:
        step_count = self.settings.site_epochs * math.ceil(len(names) / _SITE_BATCH_SIZE)
        step_count = min(max(step_count, _MIN_SITE_STEPS), _MAX_SITE_STEPS)
        return list(itertools.islice(self._iter_batches(names, _SITE_BATCH_SIZE), step_count))

    def _iter_batches(self, names: Sequence[str], batch_size: int) -> Iterator[list[str]]:
        """Yield shuffled epochs indefinitely, in nearly equal batches of at most `batch_size`."""
        rng = np.random.default_rng(self.settings.seed)
        while True:
            order = rng.permutation(len(names))
            for indices in np.array_split(order, math.ceil(len(names) / batch_size)):
                yield [names[index] for index in indices]


def _make_lattice(batch: Batch, cell_costs: Tensor) -> Lattice:
    costs = cell_costs.detach()
    return Lattice(costs if costs.is_cuda else costs.numpy(), batch.moves)
