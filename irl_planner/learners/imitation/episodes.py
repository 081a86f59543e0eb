"""Examples as episodes of a policy, and the transitions of the policy or the operator in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from irl_planner.core.arrays import Bools, Floats, Ints
from irl_planner.core.motion import wrap_angle
from irl_planner.core.paths import compute_modified_hausdorff
from irl_planner.kernels.lattice import Query
from irl_planner.kernels.lattice.traces import Traces
from irl_planner.kernels.rollout.policy import STRIDE
from irl_planner.learners.examples import Example, FeatureGrid
from irl_planner.learners.path_sampling import resample_in_window
from irl_planner.model.policy import Policy
from irl_planner.planning.policy_environment import PolicyEnvironment

_ROLLOUTS_PER_EPISODE = 8  # in one update
_STD_OFFSET = 0.02  # added to each observation's standard deviation, in case that is almost zero


@dataclass(frozen=True, eq=False)
class Transitions:
    """The M steps of one or more rollouts in one environment, in the cells of its window."""

    environment: PolicyEnvironment
    traces: Traces
    """Each step as it was commanded, even if an obstacle shortened it."""
    cells: Ints
    """(M, 2) row and column before each step."""
    next_cells: Ints
    """(M, 2) row and column after each step."""
    turns: Floats
    """(M,) actions [rad]."""
    progress: Floats
    """(M,) decrease [cells] of the distance to the goal."""
    arrived: Bools
    """(rollouts,) whether each rollout ended at the goal."""

    @classmethod
    def from_states(
        cls,
        environment: PolicyEnvironment,
        cells: Ints,
        points: Floats,
        turns: Floats,
        offsets: Ints,
    ) -> "Transitions":
        """Return the transitions between consecutive states of rollouts in `environment`.

        `cells`, `points`, `turns` and `offsets` are laid out as in `policy_environment.Rollouts`.
        """
        rasters = environment.rasters
        rows, columns = cells.T
        goal_directions = rasters.goal_direction[rows, columns]
        # The raster holds the distance from a cell's centre; correct it to first order.
        from_centres = points - cells[:, ::-1] - 0.5
        corrections = (from_centres * _to_unit_vectors(goal_directions)).sum(axis=1)
        goal_distances = rasters.goal_distance[rows, columns] - corrections

        final_indices = offsets[1:] - 1
        indices = np.delete(np.arange(len(cells)), final_indices)
        headings = (goal_directions + turns)[indices]
        steps = np.hstack([points[indices], points[indices] + STRIDE * _to_unit_vectors(headings)])
        rollout_indices = np.searchsorted(offsets, indices, side="right") - 1
        return cls(
            environment,
            traces=Traces(steps.astype(np.float32), rollout_indices, len(offsets) - 1),
            cells=cells[indices],
            next_cells=cells[indices + 1],
            turns=turns[indices],
            progress=goal_distances[indices] - goal_distances[indices + 1],
            arrived=(cells[final_indices] == rasters.goal).all(axis=1),
        )


@dataclass(frozen=True, eq=False)
class Experience:
    """Several groups of transitions, concatenated into tensors of M steps in total."""

    groups: Sequence[Transitions]

    @cached_property
    def observations(self) -> Tensor:
        """The (M, size) observations before each step."""
        return concatenate_to_tensor(
            [group.environment.compute_observations(group.cells) for group in self.groups]
        )

    @cached_property
    def next_observations(self) -> Tensor:
        """The (M, size) observations after each step."""
        return concatenate_to_tensor(
            [group.environment.compute_observations(group.next_cells) for group in self.groups]
        )

    @cached_property
    def turns(self) -> Tensor:
        """The (M,) actions [rad]."""
        return concatenate_to_tensor([group.turns for group in self.groups])

    @cached_property
    def progress(self) -> Tensor:
        """The (M,) decrease [cells] of the distance to the goal."""
        return concatenate_to_tensor([group.progress for group in self.groups])

    def split_by_group(self, values: Tensor) -> list[Floats]:
        """Return the (M,) per-step `values` as one array for each group."""
        step_counts = [len(group.turns) for group in self.groups]
        return [group_values.numpy() for group_values in values.split(step_counts)]


@dataclass(frozen=True, eq=False)
class Episode:
    """An example's start-to-goal task for a policy, in the cells of the example's window."""

    example: Example
    environment: PolicyEnvironment

    @cached_property
    def track(self) -> Floats:
        """The (N, 2) u, v of the demonstration, at most one policy step apart."""
        return resample_in_window(self.example, self.example.demonstration.points, STRIDE)

    @cached_property
    def demonstrated(self) -> Transitions:
        """The operator's transitions.

        A track point from which the goal is unreachable, such as one too close to an obstacle, is
        observed from the nearest cell of the snapped path.
        """
        snapped_cells = self.example.cells - [span.start for span in self.example.window]
        goal_distance = self.environment.rasters.goal_distance
        cells = np.floor(self.track[:, ::-1]).astype(int)
        cells = np.clip(cells, 0, np.subtract(goal_distance.shape, 1))
        for index in np.flatnonzero(np.isinf(goal_distance[tuple(cells.T)])):
            cells[index] = snapped_cells[np.abs(snapped_cells - cells[index]).sum(axis=1).argmin()]
        turns = self.compute_turns(cells, np.diff(self.track, axis=0, append=self.track[-1:]))
        offsets = np.array([0, len(cells)])
        return Transitions.from_states(self.environment, cells, self.track, turns, offsets)

    def compute_turns(self, cells: Ints, directions: Floats) -> Floats:
        """Return the (M,) turns [rad] at (M, 2) `cells` that give the (M, 2) u, v `directions`."""
        du, dv = directions.T
        goal_directions = self.environment.rasters.goal_direction[tuple(cells.T)]
        return wrap_angle(np.asarray(np.arctan2(dv, du) - goal_directions))

    def sample_rollouts(
        self, policy: Policy, random: np.random.Generator | None, count: int = _ROLLOUTS_PER_EPISODE
    ) -> Transitions:
        """Return the transitions of `count` rollouts of `policy`; noise-free without `random`."""
        cells, points, turns, offsets, _ = self.environment.roll_out(policy, count, random)
        return Transitions.from_states(self.environment, cells, points, turns, offsets)

    def compute_tracking_error(self, policy: Policy) -> float:
        """Return the error [m] of the noise-free rollout of `policy`.

        It is the modified Hausdorff distance to the track plus the final distance to the goal.
        """
        rollout = self.environment.roll_out(policy)
        goal_distance = float(self.environment.rasters.goal_distance[tuple(rollout.cells[-1])])
        error = compute_modified_hausdorff(rollout.points, self.track, 1.0) + goal_distance
        return error * self.example.feature_grid.lattice_grid.resolution


class EpisodeCache(dict[Example, Episode]):
    """A dictionary that creates an example's episode on first access."""

    def __init__(self) -> None:
        self._channels_last_features: dict[FeatureGrid, Floats] = {}

    def __missing__(self, example: Example) -> Episode:
        feature_grid = example.feature_grid
        if feature_grid not in self._channels_last_features:
            features = np.moveaxis(feature_grid.features, 0, 2).astype(np.float32, order="C")
            self._channels_last_features[feature_grid] = features
        rows, columns = example.window
        environment = PolicyEnvironment.from_query(
            feature_grid.moves,
            Query(example.cells[0], example.cells[-1], example.window, example.max_path_length),
            self._channels_last_features[feature_grid],
            (rows.start, columns.start),
        )
        return self.setdefault(example, Episode(example, environment))

    def make_untrained_policy(self, examples: Sequence[Example], seed: int) -> Policy:
        """Return a policy initialised from `seed`, with its inputs standardised on `examples`."""
        observations = Experience([self[example].demonstrated for example in examples]).observations
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            policy = Policy(len(examples[0].feature_grid.features))
        policy.mean = observations.mean(0)
        policy.scale = 1 / (observations.std(0, correction=0) + _STD_OFFSET)
        return policy


def concatenate_to_tensor(arrays: Sequence[Floats]) -> Tensor:
    """Return `arrays` concatenated along their first axis, as a float32 tensor."""
    return torch.from_numpy(np.concatenate(arrays, dtype=np.float32))


def _to_unit_vectors(angles: Floats) -> Floats:
    return np.column_stack([np.cos(angles), np.sin(angles)])
