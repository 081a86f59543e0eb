"""The GPU's float32 soft solver against a float64 sparse LU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from lattice_oracles import ReferenceGraph, make_random_case
from numpy.testing import assert_allclose

from irl_planner.kernels.lattice import Lattice, Query
from irl_planner.kernels.runtime import cuda
from irl_planner.kernels.soft import cuda_batch, soft_values, soft_visitation

SHAPE, LENGTH = ((9, 12), 300) if cuda.SIMULATED else ((120, 150), 2000)


@pytest.fixture
def batches(monkeypatch):
    """The precision and the number of queries of each batch that is solved."""
    calls, allocate = [], cuda_batch._allocate_batch

    def record_batch(lattice, entries, dtype):
        calls.append((dtype, len(entries)))
        return allocate(lattice, entries, dtype)

    monkeypatch.setattr(cuda_batch, "_allocate_batch", record_batch)
    return calls


def copy_to_gpu(lattice):
    cost = torch.from_numpy(lattice.cost).to(cuda.DEVICE)
    return Lattice(cost, lattice.moves, lattice.neighbours)


@pytest.mark.parametrize(
    ("shape", "neighbours", "costs"),
    [
        (SHAPE, 16, (2.1, 5.0)),
        (SHAPE, 16, (2.0, 2.0)),
        (SHAPE, 8, (2.0, 500.0)),
        ((1, LENGTH), 8, (2.0, 2.0)),  # z leaves float32's range, and is folded
        ((2, LENGTH // 3), 8, (20.0, 30.0)),
    ],
)
def test_the_error_is_within_the_tightest_tolerance_that_uses_float32(
    batches, shape, neighbours, costs
):
    lattice, query = make_random_case(0, shape, neighbours, costs, blocked=0)
    graph = ReferenceGraph(lattice, query)
    values, expected = graph.solve_sparse(soft_values(lattice, query).values)
    # No potential exceeds the cost of the cheapest path, plus one step for the last stage.
    largest_potential = graph.cost_to_go().max() + lattice.min_cost
    tolerance = max(cuda_batch.FLOAT32_ERROR * largest_potential, 1e-4)

    solution = soft_values(copy_to_gpu(lattice), query, tolerance)
    (log_z,), visitation = soft_visitation(copy_to_gpu(lattice), [query], tolerance)
    assert batches == [(torch.float32, 1)] * 2
    assert_allclose(solution.values, values, rtol=0, atol=2 * tolerance)
    assert log_z == pytest.approx(-values[query.start], abs=tolerance)
    assert np.abs(visitation.cpu().numpy() - expected).sum() <= 3 * tolerance * expected.sum()


def test_only_the_query_that_float32_cannot_resolve_is_solved_again(batches):
    lattice, query = make_random_case(0, (3, 4), blocked=0)
    expensive = replace(query, extra=np.full((3, 4), 1e7, np.float32), weight=-0.5)
    queries = [query, expensive, Query((0, 0), (2, 3), reach=1.0)]
    log_z, visitation = soft_visitation(copy_to_gpu(lattice), queries, 1e-3)
    expected_log_z, expected = soft_visitation(lattice, queries, 1e-9)
    assert batches == [(torch.float32, 3), (torch.float64, 1)]
    assert_allclose(log_z, expected_log_z, rtol=0, atol=1e-3)
    assert_allclose(visitation.cpu(), expected, atol=3e-3)
    assert soft_values(copy_to_gpu(lattice), expensive, 1e-3).log_z == pytest.approx(
        expected_log_z[1], abs=1e-3
    )
