"""Saves the state of a training run, so that an interrupted run can resume."""

import copy
import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from irl_planner.core.errors import InputError
from irl_planner.learners.process_group import ProcessGroup
from irl_planner.model.archive import read_arrays, read_metadata, select_by_prefix, write_model_file
from irl_planner.model.costs.feature_cost import FeatureCost
from irl_planner.model.model import Model
from irl_planner.training.loop import Record

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    """A file with the current weights and the training curve. Only rank 0 reads and writes it."""

    path: Path | None
    job_digest: str
    """Distinguishes the checkpoint of this job from that of other data or settings."""
    process_group: ProcessGroup

    @classmethod
    def from_job(cls, path: Path | None, job: object, process_group: ProcessGroup) -> "Checkpoint":
        """Return the checkpoint at `path` for `job`, or a disabled one if `path` is None.

        `job` must contain every input that determines the result, and have a stable `repr`.
        """
        job_digest = hashlib.sha256(repr(job).encode()).hexdigest()
        return cls(path if process_group.rank == 0 else None, job_digest, process_group)

    def load_state(
        self, initial_model: Model, model_count: int
    ) -> tuple[list[Model], list[Record]]:
        """Return the `model_count` saved models and their training curve.

        Without a matching checkpoint, each model is `initial_model` and the curve is empty.
        """
        state = self._read_state(initial_model.feature_cost, model_count)
        state = self.process_group.all_gather([state])[0]  # that of rank 0
        if state is None:
            return [initial_model] * model_count, []
        feature_costs, history = state
        _LOG.info("resuming from the checkpoint at step %d", history[-1]["step"])
        return [replace(initial_model, feature_cost=cost) for cost in feature_costs], history

    def save_state(self, models: Sequence[Model], history: Sequence[Record]) -> None:
        """Write `history` and the feature costs of `models`, the only component that changes."""
        if self.path is None:
            return
        arrays = {
            f"{index}/{name}": array
            for index, model in enumerate(models)
            for name, array in model.feature_cost.export_arrays().items()
        }
        write_model_file(self.path, {"job": self.job_digest, "history": list(history)}, arrays)

    def _read_state(
        self, template: FeatureCost, model_count: int
    ) -> tuple[list[FeatureCost], list[Record]] | None:
        if self.path is None or not self.path.exists():
            return None
        try:
            metadata = read_metadata(self.path)
            arrays = read_arrays(self.path)
        except InputError as error:
            _LOG.warning("cannot read the checkpoint, so training starts at step 0: %s", error)
            return None
        if metadata.get("job") != self.job_digest:
            return None
        feature_costs = [copy.deepcopy(template) for _ in range(model_count)]
        for index, feature_cost in enumerate(feature_costs):
            feature_cost.load_arrays(select_by_prefix(arrays, f"{index}/"))
        return feature_costs, metadata["history"]
