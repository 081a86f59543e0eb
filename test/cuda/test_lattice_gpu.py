"""The GPU's soft values, visitation and samples against the CPU's on the same inputs."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from lattice_oracles import make_random_case
from numpy.testing import assert_allclose, assert_array_equal

from irl_planner.core.errors import DeviceError, InputError
from irl_planner.kernels.lattice import Lattice, Query
from irl_planner.kernels.runtime import cuda
from irl_planner.kernels.sampling import sample_paths
from irl_planner.kernels.search import hard_visitation
from irl_planner.kernels.soft import cuda_batch, soft_values, soft_visitation

# On a card the front must outgrow a block of threads, as it does in the simulator.
SHAPE = (4, 6) if cuda.SIMULATED else (300, 340)


@pytest.fixture(autouse=True)
def _use_several_threads(monkeypatch):
    if cuda.SIMULATED:
        monkeypatch.setattr(cuda_batch, "THREAD_COUNT", 3)


def copy_to_gpu(lattice):
    return Lattice(
        torch.from_numpy(lattice.cost).to(cuda.DEVICE), lattice.moves, lattice.neighbours
    )


def assert_matches_cpu(lattice, queries, tolerance=1e-6):
    log_z, visitation = soft_visitation(copy_to_gpu(lattice), queries, tolerance)
    expected_log_z, expected = soft_visitation(lattice, queries, 1e-9)
    assert visitation.device.type == cuda.DEVICE
    assert_allclose(log_z, expected_log_z, rtol=0, atol=tolerance)
    error = np.abs(visitation.cpu().numpy() - expected).sum()
    assert error <= 5 * tolerance * np.abs(expected).sum()


@pytest.mark.parametrize(
    ("neighbours", "costs", "directed"), [(16, (2.1, 5.0), True), (8, (2.0, 2000.0), False)]
)
def test_a_mixed_batch(neighbours, costs, directed):
    lattice, full = make_random_case(0, SHAPE, neighbours, costs, 0.03, directed)
    rows, columns = SHAPE
    extra = np.random.default_rng(0).uniform(-0.05, 2, (rows - 1, columns - 2)).astype(np.float32)
    windowed = Query(full.goal, (2, 3), (slice(1, rows), slice(2, columns)), columns, extra, -0.4)
    assert np.isfinite(soft_visitation(lattice, [full, windowed])[0]).all()
    no_path, no_step = replace(full, reach=1.0), Query((1, 1), (1, 1), reach=2.0)
    assert_matches_cpu(lattice, [full, no_path, windowed, no_step])


def test_a_batch_too_large_for_the_card_is_split(monkeypatch):
    lattice, _ = make_random_case(1, blocked=0)
    corners = [(0, 0), (1, 1), (5, 2)]
    queries = [
        Query((v, u), (v + 1, u + 2), (slice(v, v + 2), slice(u, u + 3))) for v, u in corners
    ]
    sizes, allocate = [], cuda_batch._allocate_batch
    monkeypatch.setattr(cuda_batch, "get_free_bytes", lambda: 40_000)
    monkeypatch.setattr(
        cuda_batch, "_allocate_batch", lambda *a: sizes.append(len(a[1])) or allocate(*a)
    )
    assert_matches_cpu(lattice, queries)
    assert sizes == [2, 1]


def test_a_route_so_long_that_z_leaves_its_range():
    length = 160 if cuda.SIMULATED else 2001
    lattice, query = make_random_case(0, (1, length), 8, costs=(1.79, 1.79), blocked=0)
    assert_matches_cpu(lattice, [query], tolerance=1e-3)


def test_values_and_samples():
    lattice, query = make_random_case(2, SHAPE, blocked=0.03)
    query = replace(query, extra=np.full(SHAPE, 0.2, np.float32))
    solution, expected = (
        soft_values(copy, query, 1e-10) for copy in (copy_to_gpu(lattice), lattice)
    )
    assert math.isfinite(expected.log_z)
    assert_allclose(solution.values, expected.values, rtol=0, atol=1e-8)
    for actual, reference in zip(
        sample_paths(solution, 30, 5), sample_paths(expected, 30, 5), strict=True
    ):
        assert_array_equal(actual, reference)


@pytest.mark.parametrize(("cost", "message"), [(1.5, "above 1.888"), (1e20, "limit")])
def test_a_divergent_or_overflowing_cost_is_refused(cost, message):
    lattice, query = make_random_case(0, (2, 3), costs=(cost, cost))
    with pytest.raises(InputError, match=message):
        soft_visitation(copy_to_gpu(lattice), [query])


def test_hard_visitation_comes_back_on_the_costs_device():
    lattice, query = make_random_case(0, blocked=0)
    visitation = hard_visitation(copy_to_gpu(lattice), [query])[1]
    assert visitation.device.type == cuda.DEVICE
    assert_array_equal(visitation.cpu(), hard_visitation(lattice, [query])[1])


def test_running_out_of_memory_is_a_device_error():
    with (
        pytest.raises(DeviceError, match=r"during a test.*device cpu"),
        cuda.translate_device_errors("a test"),
    ):
        torch.empty(2**60, dtype=torch.int8, device=cuda.DEVICE)
