import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lattice_oracles import ReferenceGraph, make_random_case
from numpy.testing import assert_allclose, assert_array_equal

from irl_planner.core.errors import InputError
from irl_planner.kernels.lattice import Lattice, Query, cost_floor, open_moves
from irl_planner.kernels.soft import soft_values, soft_visitation


def make_uniform_lattice(shape, cost, neighbours=16, passable=True):
    moves = open_moves(np.broadcast_to(passable, shape), neighbours)
    return Lattice(np.full((*shape, 1), cost, np.float32), moves, neighbours)


def assert_matches_sparse_solve(lattice, query, tolerance=1e-6, rescale=False):
    solution = soft_values(lattice, query, tolerance)
    values, expected = ReferenceGraph(lattice, query).solve_sparse(
        solution.values if rescale else None
    )
    assert_allclose(solution.values, values, rtol=0, atol=2 * tolerance)
    (log_z,), visitation = soft_visitation(lattice, [query], tolerance)
    assert_allclose([log_z, solution.log_z], -values[query.start], rtol=0, atol=tolerance)
    assert np.abs(visitation - expected).sum() <= 3 * tolerance * expected.sum()


@pytest.mark.parametrize("neighbours", [8, 16])
def test_values_and_visitation_equal_those_of_enumerated_paths(neighbours):
    lattice, query = make_random_case(1, (3, 4), neighbours, costs=(3.5, 6.0), blocked=0)
    graph = ReferenceGraph(lattice, query)
    paths = graph.enumerate_paths(graph.cost_to_go()[graph.start] + 24)
    assert len(paths) > 1000
    z, uses = sum(math.exp(-cost) for cost in paths.values()), np.zeros(len(graph.costs))
    for steps, cost in paths.items():
        np.add.at(uses, list(steps), math.exp(-cost) / z)
    (log_z,), visitation = soft_visitation(lattice, [query], 1e-9)
    assert log_z == pytest.approx(math.log(z), abs=1e-6)
    assert_allclose(visitation, graph.to_visitation(uses), atol=2e-6)


def test_visitation_is_the_derivative_of_log_z():
    lattice, query = make_random_case(2)
    perturbation = np.random.default_rng(0).choice([-1, 1], lattice.cost.shape) * np.float32(2**-9)
    more, less = (
        soft_values(Lattice(lattice.cost + sign * perturbation, lattice.moves), query, 1e-10).log_z
        for sign in (1, -1)
    )
    visitation = soft_visitation(lattice, [query])[1]
    assert (less - more) / 2 == pytest.approx((visitation * perturbation).sum(), rel=1e-3)


@given(
    seed=st.integers(0, 10_000),
    neighbours=st.sampled_from([8, 16]),
    costs=st.sampled_from([(1.95, 2.0), (2.1, 5.0), (2.0, 2000.0)]),
    blocked=st.sampled_from([0.0, 0.1, 0.3]),
    directed=st.booleans(),
    reach=st.sampled_from([math.inf, 21.0, 3.0]),
    tolerance=st.sampled_from([1e-2, 1e-6]),
)
def test_any_query_equals_a_sparse_solve(
    seed, neighbours, costs, blocked, directed, reach, tolerance
):
    lattice, _ = make_random_case(seed, (19, 24), neighbours, costs, blocked, directed)
    random = np.random.default_rng(seed)
    moves = lattice.moves & ~(1 << random.integers(0, 16, lattice.shape)).astype(np.uint16)
    extra = random.uniform(-0.03, 1.0, (15, 21)).astype(np.float32) if seed % 2 else None
    query = Query((4, 3), (14, 18), (slice(2, 17), slice(1, 22)), reach, extra)
    assert_matches_sparse_solve(Lattice(lattice.cost, moves, neighbours), query, tolerance)


@pytest.mark.parametrize(("width", "cost"), [(1, 2.0), (7, 1.9), (7, 3.0)])
def test_a_route_2000_cells_long_stays_finite_and_right(width, cost):
    assert_matches_sparse_solve(
        make_uniform_lattice((width, 2001), cost), Query((0, 0), (0, 2000)), rescale=True
    )


def test_a_long_route_across_costs_1000_times_apart():
    assert_matches_sparse_solve(
        *make_random_case(3, (5, 2001), costs=(2.0, 2000.0), blocked=0), rescale=True
    )


@pytest.mark.parametrize(("neighbours", "tolerance"), [(8, 1e-6), (16, 1e-6), (16, 0.03)])
def test_just_above_the_floor(neighbours, tolerance):
    lattice = make_uniform_lattice((30, 40), cost_floor(neighbours) + 1e-3, neighbours)
    assert_matches_sparse_solve(lattice, Query((3, 4), (25, 33)), tolerance)


def test_paths_may_prefer_a_wide_detour_to_the_narrow_shortcut():
    """So they run against the order in which the cells are swept."""
    passable = np.ones((40, 120), bool)
    passable[1:14, 8:-8] = False
    lattice, query = (
        make_uniform_lattice(passable.shape, 2.0, passable=passable),
        Query((0, 9), (0, 119)),
    )
    assert_matches_sparse_solve(lattice, query)
    assert soft_visitation(lattice, [query])[1][0, 60].sum() < 1e-6


def test_a_batch_sums_its_weighted_queries_the_same_way_from_any_thread():
    lattice, full = make_random_case(4, (20, 20), blocked=0)
    windowed = Query((5, 5), (12, 15), (slice(3, 15), slice(2, 18)), weight=-2.5)
    queries = [full, windowed, replace(full, reach=1.0), Query((7, 7), (7, 7))] * 3
    log_z, visitation = soft_visitation(lattice, queries)
    (values, first), (windowed_values, second) = (
        ReferenceGraph(lattice, q).solve_sparse() for q in (full, windowed)
    )
    assert_allclose(log_z, [-values[0, 0], -windowed_values[5, 5], -math.inf, 0.0] * 3, atol=1e-6)
    assert_allclose(visitation, 3 * (first - 2.5 * second), atol=2e-5)
    with ThreadPoolExecutor(3) as pool:
        for _, again in pool.map(lambda _: soft_visitation(lattice, queries), range(3)):
            assert_array_equal(again, visitation)


@pytest.mark.parametrize(
    ("cost", "extra", "message"),
    [
        (1.8, 0.0, "1.8 .*above 1.888"),
        (2.0, -0.5, "1.5"),
        (2.0, math.nan, "nan"),
        (1e20, 0, "limit"),
    ],
)
def test_a_divergent_or_overflowing_cost_is_refused(cost, extra, message):
    query = Query((0, 0), (9, 9), extra=np.full((10, 10), extra, np.float32))
    with pytest.raises(InputError, match=message):
        soft_values(make_uniform_lattice((10, 10), cost), query)
