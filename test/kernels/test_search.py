import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lattice_oracles import ReferenceGraph, make_random_case
from numpy.testing import assert_allclose

from irl_planner.core.errors import InputError
from irl_planner.kernels.lattice import Lattice, Query, compute_path_visitation, open_moves
from irl_planner.kernels.search import cheapest_path, cost_to_go, hard_visitation

CASES = {
    "seed": st.integers(0, 10_000),
    "neighbours": st.sampled_from([8, 16]),
    "costs": st.sampled_from([(1.0, 1.0), (1.0, 1.01), (2.1, 5.0), (1e-3, 1.0), (1e-3, 1e6)]),
    "blocked": st.sampled_from([0.0, 0.1, 0.3]),
    "directed": st.booleans(),
}


@given(reach=st.sampled_from([math.inf, 40.0, 3.0]), **CASES)
def test_the_path_is_as_cheap_as_scipys(reach, **case):
    lattice, _ = make_random_case(shape=(30, 41), **case)
    random = np.random.default_rng(case["seed"])
    moves = lattice.moves & ~(1 << random.integers(0, 16, lattice.shape)).astype(np.uint16)
    lattice = Lattice(lattice.cost, moves, lattice.neighbours)
    extra = (lattice.min_cost * random.uniform(-0.5, 1, (27, 38))).astype(np.float32)
    start, goal = random.integers((2, 1), (29, 39), (2, 2))
    query = Query(start, goal, (slice(2, 29), slice(1, 39)), reach, extra if goal[0] % 2 else None)
    graph, result = ReferenceGraph(lattice, query), cheapest_path(lattice, query)
    min_cost = graph.cost_to_go()[graph.start]
    if min_cost == math.inf:
        assert result is None
        return
    cells = np.ravel_multi_index(result[0].T, lattice.shape)
    steps = graph.to_matrix(graph.costs).toarray()[cells[:-1], cells[1:]]
    assert (cells[0], cells[-1]) == (graph.start, graph.goal)
    assert (steps > 0).all()
    assert_allclose([result[1], steps.sum()], min_cost, rtol=1e-12)


@given(**CASES)
def test_cost_to_go_is_the_minimum_over_its_goals(**case):
    lattice, _ = make_random_case(shape=(20, 27), **case)
    goals, costs = [(0, 0), (19, 26), (0, 0), (1, 1), (7, 9)], [4.0, -3.0, 1.0, 1e9, math.inf]
    per_goal = [ReferenceGraph(lattice, Query(goal, goal)).cost_to_go() for goal in goals]
    expected = (np.array(per_goal) + np.array(costs)[:, None]).min(axis=0)
    assert_allclose(cost_to_go(lattice, goals, costs).ravel(), expected, rtol=1e-12, atol=1e-12)


def test_a_route_2000_cells_long():
    lattice, query = make_random_case(0, (5, 2001), costs=(1.0, 1000.0), blocked=0)
    assert cheapest_path(lattice, query)[1] == pytest.approx(
        ReferenceGraph(lattice, query).cost_to_go()[0]
    )


def test_hard_visitation_sums_the_queries_that_have_a_path():
    lattice, query = make_random_case(0, blocked=0)
    queries = [query, Query((1, 1), (8, 3), reach=2.0), Query((8, 0), (0, 11), weight=-2.0)]
    costs, visitation = hard_visitation(lattice, queries)
    assert costs[1] == math.inf
    assert (visitation * lattice.cost).sum() == pytest.approx(costs[0] - 2 * costs[2], rel=1e-5)


@pytest.mark.parametrize("neighbours", [8, 16])
def test_no_step_crosses_a_diagonal_wall(neighbours):
    lattice = Lattice(
        np.ones((9, 9, 1)), open_moves(~np.eye(9, dtype=bool), neighbours), neighbours
    )
    reached = np.isfinite(cost_to_go(lattice, [(0, 8)], [0.0]))
    assert (reached == np.triu(np.ones((9, 9), bool), 1)).all()


def test_a_step_is_open_unless_it_touches_a_blocked_square():
    passable = np.random.default_rng(0).random((12, 14)) > 0.15
    lattice, padded = Lattice(np.ones((12, 14, 1)), open_moves(passable)), np.pad(passable, 2)
    for step, (du, dv) in enumerate(lattice.steps):
        line = np.linspace((0, 0), (dv, du), 41)
        sideways = np.array([du, -dv]) * 1e-3
        touched = np.round([*(line + sideways), *(line - sideways)]).astype(int)
        clear = np.all([padded[2 + v :, 2 + u :][:12, :14] for v, u in touched], axis=0)
        assert ((lattice.moves >> step & 1) == clear).all()


def test_bad_input_is_refused_by_name():
    lattice, _ = make_random_case(0)
    for message, call in {
        "nan": lambda: Lattice(lattice.cost * np.nan, lattice.moves),
        "inf": lambda: Lattice(lattice.cost * np.inf, lattice.moves),
        "positive": lambda: Lattice(lattice.cost * 0, lattice.moves),
        "shape": lambda: Lattice(lattice.cost[1:], lattice.moves),
        "8 or 16": lambda: open_moves(np.ones((3, 3), bool), 4),
        r"\(9, 0\) is outside": lambda: cheapest_path(lattice, Query((9, 0), (0, 0))),
        r"\(-1, 0\) is outside": lambda: cheapest_path(lattice, Query((0, 0), (-1, 0))),
        "extra": lambda: cheapest_path(lattice, Query((0, 0), (1, 1), extra=np.ones((2, 2)))),
        "goal lies outside": lambda: cost_to_go(lattice, [(0, 12)], [0.0]),
        "NaN": lambda: cost_to_go(lattice, [(0, 0)], [math.nan]),
        "no lattice step": lambda: compute_path_visitation(lattice, [(0, 0), (0, 2)], [0, 2], 1.0),
        "leaves": lambda: compute_path_visitation(lattice, [(0, 0), (0, -1)], [0, 2], 1.0),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
