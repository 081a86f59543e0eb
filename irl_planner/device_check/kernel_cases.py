"""Seeded inputs for every computation that runs on a GPU. A new CUDA kernel needs a case here."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from irl_planner.config.control import ControlSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.device_check.control_problem import make_control_problem
from irl_planner.kernels.lattice import Lattice, Query, open_moves
from irl_planner.kernels.rollout.knots import PREVIOUS, PROPOSAL_COUNT
from irl_planner.kernels.rollout.trajectory import NOISE_SHIFT
from irl_planner.kernels.sampling import sample_paths
from irl_planner.kernels.soft import soft_values, soft_visitation
from irl_planner.model.costs.net import Net
from irl_planner.model.features.direction import HARMONIC_COUNT
from irl_planner.model.features.specification import FeatureSpec

_ROBOTS = (
    RobotSettings(),
    RobotSettings(motion_model="omni"),
    RobotSettings(motion_model="ackermann", footprint="[[0.3, 0], [-0.15, 0.15], [-0.15, -0.15]]"),
)


class KernelCase(NamedTuple):
    """One computation that must give the same result on both devices."""

    name: str
    prepare: Callable[[str], Callable[[], Any]]
    """From "cpu" or "cuda" to a function that runs it there and returns its result on the host."""
    measure_error: Callable[[Any, Any], float]
    """From the GPU's and the CPU's result to their difference."""
    tolerance: float


class _Sizes(NamedTuple):
    side: int
    """Of a lattice or a feature raster [cells]."""
    query_count: int
    path_count: int
    control: ControlSettings


def list_kernel_cases(quick: bool) -> list[KernelCase]:
    """Return all cases, with smaller inputs if `quick`."""
    from irl_planner.kernels.runtime.cuda import SIMULATED

    if SIMULATED:
        sizes = _Sizes(4, 2, 8, ControlSettings(batch_size=32, time_steps=10))
    elif quick:
        sizes = _Sizes(64, 8, 1000, ControlSettings())
    else:
        sizes = _Sizes(300, 32, 10_000, ControlSettings(batch_size=16_384, time_steps=100))
    # The solver's tolerance decides its precision. Each device may err by three times as much.
    float64, float32 = (partial(_prepare_visitation, sizes, limit) for limit in (1e-6, 5e-3))
    cases = [
        KernelCase("soft values", partial(_prepare_values, sizes), _measure_max_error, 1e-5),
        KernelCase("visitation, float64", float64, _measure_relative_error, 1e-5),
        KernelCase("visitation, float32", float32, _measure_relative_error, 3e-2),
        KernelCase("path samples", partial(_prepare_samples, sizes), _measure_path_mismatch, 0.02),
        KernelCase("network gradient", partial(_prepare_net, sizes), _measure_relative_error, 1e-3),
    ]
    for robot in _ROBOTS:
        prepare = partial(_prepare_rollouts, robot, sizes.control)
        cases.append(KernelCase(f"MPPI, {robot.motion_model}", prepare, _measure_max_error, 5e-3))
    return cases


def _get_torch_device(device: str) -> str:
    from irl_planner.kernels.runtime.cuda import DEVICE

    return DEVICE if device == "cuda" else "cpu"


def _make_lattice(side: int, device: str) -> tuple[Lattice, Query]:
    """Return a lattice with directed costs and obstacles, and a query between two corners."""
    rng = np.random.default_rng(0)
    cost: Any = rng.uniform(2.1, 5.0, (side, side, 16)).astype(np.float32)
    passable = rng.random((side, side)) > 0.03
    passable[:2, :2] = passable[-2:, -2:] = True
    if device == "cuda":
        cost = torch.from_numpy(cost).to(_get_torch_device(device))
    return Lattice(cost, open_moves(passable)), Query((0, 0), (side - 1, side - 1))


def _prepare_values(sizes: _Sizes, device: str) -> Callable[[], Any]:
    lattice, query = _make_lattice(sizes.side, device)
    return lambda: np.nan_to_num(soft_values(lattice, query).values, nan=np.nan, posinf=-1.0)


def _prepare_visitation(sizes: _Sizes, tolerance: float, device: str) -> Callable[[], Any]:
    lattice, query = _make_lattice(sizes.side, device)
    extras = np.random.default_rng(1).random((sizes.query_count, *lattice.shape), np.float32)
    queries = [Query(query.start, query.goal, extra=extra, weight=0.5) for extra in extras[1:]]

    def solve_queries() -> list[Any]:
        log_z, visitation = soft_visitation(lattice, [query, *queries], tolerance)
        return [log_z, torch.as_tensor(visitation).cpu().numpy()]

    return solve_queries


def _prepare_samples(sizes: _Sizes, device: str) -> Callable[[], Any]:
    solution = soft_values(*_make_lattice(sizes.side, device), tolerance=1e-8)
    return partial(sample_paths, solution, sizes.path_count, 0)


def _prepare_net(sizes: _Sizes, device: str) -> Callable[[], Any]:
    device = _get_torch_device(device)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        net = Net(FeatureSpec.make_default(0.1, 0.2, ["grass"]))
        torch.nn.init.normal_(net.head.weight)  # at 0, it would hide the layers below it
        shape = sizes.side + 1, sizes.side + 3  # odd, so that pooling has partial windows
        features = torch.rand(len(net.feature_spec.names), *shape).to(device)
        output_gradient = torch.randn(HARMONIC_COUNT, *shape).to(device)
    net.to(device)

    def compute_gradients() -> list[Any]:
        harmonics = net(features)
        gradients = torch.autograd.grad(harmonics, list(net.parameters()), output_gradient)
        return [tensor.detach().cpu().numpy() for tensor in (harmonics, *gradients)]

    return compute_gradients


def _prepare_rollouts(
    robot: RobotSettings, settings: ControlSettings, device: str
) -> Callable[[], Any]:
    # One update on the CPU gives both devices the same inputs, with knots that are not zero.
    reference = make_control_problem(robot, settings, "cpu")
    reference.compute_command()
    inputs = reference.mppi.kernel_inputs
    inputs[NOISE_SHIFT : NOISE_SHIFT + 3] = 5, 700, 90
    mppi = make_control_problem(robot, settings, device).mppi
    proposals = np.full((len(mppi.noise_bank.noise), 3, PROPOSAL_COUNT), np.nan, np.float32)

    def sample_proposals() -> Any:
        mppi.sampler.sample_proposals(reference.cost_tables.tables, inputs, proposals)
        return proposals[..., :PREVIOUS]

    return sample_proposals


def _measure_max_error(actual: Any, expected: Any) -> float:
    return float(np.abs(actual - expected).max())


def _measure_relative_error(actual: list[Any], expected: list[Any]) -> float:
    """Return the largest L1 error of any array, relative to that array's L1 norm."""
    pairs = zip(actual, expected, strict=True)
    return float(np.max([np.abs(a - b).sum() / np.abs(b).sum() for a, b in pairs]))


def _measure_path_mismatch(actual: Any, expected: Any) -> float:
    """Return the fraction of paths that differ. Rounding may change a rare step."""
    first, second = (
        [cells[start:end].tobytes() for start, end in pairwise(offsets)]
        for cells, offsets in (actual, expected)
    )
    return float(np.mean([a != b for a, b in zip(first, second, strict=True)]))
