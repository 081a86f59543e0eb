"""Grouped fold assignment for cross-validation and hold-out sets.

Items that are not independent, such as the demonstrations of one run, form a group, and a group
is never split between folds.
"""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item", bound=Hashable)

_MAX_OVERFILL = 1.5  # largest size of a fold, as a multiple of its target size


def make_groups(
    items: Sequence[Item],
    keys: Sequence[Hashable] | None = None,
    *,
    excluded: Collection[Item] = (),
    rng: np.random.Generator | None = None,
) -> list[list[Item]]:
    """Return `items` in groups, in the order of their first members unless `rng` is given.

    Args:
        keys: The group key of each item. By default each item is its own key.
        excluded: A group that contains one of these items is omitted.
        rng: Shuffles the order of the groups.
    """
    groups_by_key: dict[Hashable, list[Item]] = {}
    for item, key in zip(items, items if keys is None else keys, strict=True):
        groups_by_key.setdefault(key, []).append(item)
    excluded = set(excluded)
    groups = [group for group in groups_by_key.values() if excluded.isdisjoint(group)]
    if rng is None:
        return groups
    return [groups[index] for index in rng.permutation(len(groups))]


def assign_folds(
    groups: Iterable[Sequence[Item]], fold_count: int, target_size: float = math.inf
) -> list[list[Item]]:
    """Return `fold_count` disjoint folds, filled by adding each of `groups` to the smallest fold.

    A group is skipped if that fold already has `target_size` items, or would exceed 1.5 times as
    many. Groups of equal size are assigned round-robin. Appending groups never changes the fold of
    an earlier one.
    """
    max_size = max(_MAX_OVERFILL * target_size, 1)
    folds: list[list[Item]] = [[] for _ in range(fold_count)]
    for group in groups:
        smallest = min(folds, key=len)
        if len(smallest) < target_size and len(smallest) + len(group) <= max_size:
            smallest.extend(group)
    return folds
