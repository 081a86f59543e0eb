import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from irl_planner.kernels.geometry.clearance import (
    compute_clearances,
    compute_squared_clearance,
    is_segment_clear,
)


def measure_by_brute_force(blocked, cells):
    rows, columns = np.nonzero(np.pad(blocked, 1, constant_values=True))
    offsets = np.abs(cells[:, None] - np.column_stack([columns, rows]) + 0.5) - 0.5
    return np.linalg.norm(np.maximum(offsets, 0), axis=2).min(axis=1)


def make_random_map(seed):
    rng = np.random.default_rng(seed)
    return rng, rng.random(rng.integers(1, 25, 2)) < rng.choice([0, 0.02, 0.3])


@given(st.integers(0, 10_000))
def test_the_field_is_exact_at_centres(seed):
    _, blocked = make_random_map(seed)
    centres = np.argwhere(np.ones_like(blocked))[:, ::-1] + 0.5
    expected = measure_by_brute_force(blocked, centres) ** 2
    np.testing.assert_allclose(compute_squared_clearance(blocked).ravel(), expected, rtol=1e-6)


@given(st.integers(0, 10_000), st.floats(0.1, 5))
def test_clearance_is_exact_when_small_and_never_too_large(seed, limit):
    rng, blocked = make_random_map(seed)
    cells = rng.random((200, 2)) * blocked.shape[::-1]
    actual, expected = (
        compute_clearances(compute_squared_clearance(blocked), cells, limit),
        measure_by_brute_force(blocked, cells),
    )
    assert (actual <= expected + 1e-5).all()
    np.testing.assert_allclose(np.minimum(actual, limit), np.minimum(expected, limit), atol=1e-5)


@given(st.integers(0, 10_000), st.floats(0.3, 2))
def test_a_segment_is_clear_when_all_its_points_are(seed, radius):
    rng, blocked = make_random_map(seed)
    first, last = rng.random((2, 2)) * blocked.shape[::-1]
    min_clearance = measure_by_brute_force(blocked, np.linspace(first, last, 2000)).min()
    if abs(min_clearance - radius) > 0.03:
        assert is_segment_clear(compute_squared_clearance(blocked), *first, *last, radius) == (
            min_clearance > radius
        )
