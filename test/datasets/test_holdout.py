"""Tests of grouped fold assignment."""

import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from irl_planner.datasets.holdout import assign_folds, make_groups

GROUP_KEYS = st.lists(st.integers(0, 9), max_size=40)


def test_a_group_with_an_excluded_item_is_omitted():
    groups = make_groups("abcde", [1, 2, 1, 3, 2], excluded={"e"})
    assert groups == [["a", "c"], ["d"]]


def test_groups_of_equal_size_are_assigned_round_robin():
    assert assign_folds(make_groups(range(7)), 3) == [[0, 3, 6], [1, 4], [2, 5]]


def test_target_size_skips_oversized_groups_and_stops_at_full_folds():
    groups = [[0, 1, 2, 3], [4], [5, 6], [7]]
    assert assign_folds(groups, 1, target_size=2) == [[4, 5, 6]]
    assert assign_folds(groups, 1, target_size=0) == [[]]


@given(GROUP_KEYS, st.integers(1, 5))
def test_folds_partition_the_items_without_splitting_a_group(keys, fold_count):
    groups = make_groups(range(len(keys)), keys, rng=np.random.default_rng(0))
    folds = assign_folds(groups, fold_count)
    assert sorted(item for fold in folds for item in fold) == list(range(len(keys)))
    assert sum(len({keys[item] for item in fold}) for fold in folds) == len(set(keys))


@given(GROUP_KEYS, st.integers(1, 5))
def test_appending_a_group_keeps_the_earlier_assignments(keys, fold_count):
    groups = make_groups(range(len(keys)), keys)
    folds_before = assign_folds(groups[:-1], fold_count)
    for before, after in zip(folds_before, assign_folds(groups, fold_count), strict=True):
        assert after[: len(before)] == before


def test_the_routes_job_and_the_job_definitions_of_the_learner_import_no_torch():
    script = (
        "import sys, irl_planner.pipeline.routes, irl_planner.online.jobs; "
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
