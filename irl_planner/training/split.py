"""Splits the training examples into cross-validation folds."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from irl_planner.datasets.holdout import assign_folds, make_groups
from irl_planner.learners.examples import Example
from irl_planner.learners.process_group import ProcessGroup
from irl_planner.training.track_digest import compute_track_digest

FOLD_COUNT = 3
"""Number of cross-validation folds."""

_MIN_EXAMPLE_COUNT = 2 * FOLD_COUNT  # with fewer examples, none is held out
_MAX_TARGET_SIZE = 96  # examples per fold


class Split(NamedTuple):
    """The names of the examples of all processes, and their assignment to folds."""

    names: list[str]
    folds: list[list[str]]
    """Disjoint subsets of `names`. The list is empty if nothing can be held out."""
    unit: str
    """The group that is never split between folds: "map", "run", "demonstration" or "none"."""
    map_count: int
    """Number of distinct maps among all examples."""


class _GroupKeys(NamedTuple):
    """The keys by which one example can be grouped, from the largest unit to the smallest."""

    map: str
    run: str
    demonstration: str


def split_examples(
    examples: Sequence[Example],
    trained_digests: Collection[str],
    fold_fraction: float,
    rng: np.random.Generator,
    process_group: ProcessGroup,
) -> Split:
    """Return folds of about `fold_fraction` of the examples each, grouped by the largest unit.

    `examples` are those of this process. A group is never held out if the initial model was trained
    on one of its tracks, that is, if the track's digest is in `trained_digests`.
    """
    all_keys = process_group.all_gather([_get_group_keys(example) for example in examples])
    all_keys.sort(key=lambda keys: keys.demonstration)
    names = [keys.demonstration for keys in all_keys]
    map_count = len({keys.map for keys in all_keys})
    trained_names = process_group.all_gather(
        [
            example.name
            for example in examples
            if compute_track_digest(example.demonstration.points) in trained_digests
        ]
    )
    target_size = min(fold_fraction * len(names), _MAX_TARGET_SIZE)
    if target_size and len(names) >= _MIN_EXAMPLE_COUNT:
        for unit in _GroupKeys._fields:
            unit_keys = [getattr(keys, unit) for keys in all_keys]
            groups = make_groups(names, unit_keys, excluded=trained_names, rng=rng)
            folds = assign_folds(groups, FOLD_COUNT, target_size)
            if min(map(len, folds)) >= target_size / 3:
                return Split(names, [sorted(fold) for fold in folds], unit, map_count)
    return Split(names, [], "none", map_count)


def _get_group_keys(example: Example) -> _GroupKeys:
    site, run = example.demonstration.site, example.demonstration.run
    return _GroupKeys(site.digest if site else run, run, example.name)
