import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from lattice_oracles import ReferenceGraph, make_random_case
from numpy.testing import assert_array_equal
from scipy import stats

from irl_planner.core.errors import InputError
from irl_planner.kernels.lattice import Query, compute_path_visitation
from irl_planner.kernels.sampling import sample_paths
from irl_planner.kernels.soft import soft_values


@pytest.mark.parametrize("neighbours", [8, 16])
def test_path_frequencies_match_their_probabilities(neighbours):
    lattice, query = make_random_case(5, (3, 4), neighbours, costs=(2.0, 3.0), blocked=0)
    graph, count = ReferenceGraph(lattice, query), 100_000
    cells, offsets = sample_paths(soft_values(lattice, query), count, seed=0)
    flat = np.ravel_multi_index(cells.T, lattice.shape).tolist()
    counts = Counter(tuple(flat[first + 1 : last]) for first, last in pairwise(offsets))
    start_value = graph.solve_sparse()[0][query.start]
    expected = {
        tuple(graph.targets[list(steps)]): count * math.exp(start_value - cost)
        for steps, cost in graph.enumerate_paths(start_value + 9).items()
        if cost <= start_value + 9
    }
    assert len(expected) > 100
    observed = [counts[path] for path in expected]
    rest = count - sum(observed), count - sum(expected.values())
    assert stats.chisquare([*observed, rest[0]], [*expected.values(), rest[1]]).pvalue > 0.01


def test_long_samples_keep_to_their_window_and_average_to_the_visitation():
    lattice, _ = make_random_case(6, (30, 80), costs=(2.0, 2.6), blocked=0.03)
    query = Query((5, 4), (22, 75), (slice(3, 28), slice(2, 78)), reach=76.0)
    cells, offsets = sample_paths(soft_values(lattice, query), 20_000, seed=1)
    assert (cells[offsets[:-1]] == query.start).all()
    assert (cells[offsets[1:] - 1] == query.goal).all()
    sampled, expected = (
        compute_path_visitation(lattice, cells, offsets, 1 / 20_000),
        ReferenceGraph(lattice, query).solve_sparse()[1],
    )
    assert not sampled[expected == 0].any()
    assert np.abs(sampled - expected).sum() < 0.06 * expected.sum()
    assert sampled.sum() == pytest.approx(expected.sum(), rel=2e-3)


def test_a_seed_fixes_the_samples():
    solution = soft_values(*make_random_case(7, blocked=0))
    first, again, other = (sample_paths(solution, 20, seed)[0] for seed in (3, 3, 4))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_start_at_the_goal_stays_and_one_with_no_path_is_refused():
    lattice, _ = make_random_case(8)
    cells, offsets = sample_paths(soft_values(lattice, Query((1, 0), (1, 0))), 2, seed=0)
    assert (cells.tolist(), offsets.tolist()) == ([[1, 0], [1, 0]], [0, 1, 2])
    with pytest.raises(InputError, match="no path"):
        sample_paths(soft_values(lattice, Query((0, 0), (8, 11), reach=2.0)), 2, seed=0)


def test_paths_far_longer_than_the_first_are_not_truncated():
    lattice, _ = make_random_case(0, (20, 20), costs=(1.89, 1.89), blocked=0)
    solution, ratios = soft_values(lattice, Query((10, 10), (10, 11))), []
    for seed in range(20):
        cells, offsets = sample_paths(solution, 200, seed)
        assert (cells[offsets[1:] - 1] == (10, 11)).all()
        ratios.append(len(cells) / 200 / offsets[1])
    assert max(ratios) > 4
