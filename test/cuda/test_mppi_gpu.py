"""MPPI's CUDA kernels against the CPU's, on the same inputs."""

import numpy as np
import pytest

from irl_planner.config.control import ControlSettings
from irl_planner.config.robot import RobotSettings
from irl_planner.control.gpu_sampler import GpuSampler
from irl_planner.control.noise_bank import CpuSampler
from irl_planner.core.errors import DeviceError
from irl_planner.device_check.control_problem import make_control_problem
from irl_planner.kernels.rollout.knots import PREVIOUS, PROPOSAL_COUNT
from irl_planner.kernels.rollout.trajectory import NOISE_SHIFT
from irl_planner.kernels.runtime import cuda

TRIANGLE = "[[0.3, 0], [-0.15, 0.15], [-0.15, -0.15]]"
SIZES = [(33, 12)] if cuda.SIMULATED else [(33, 12), (2048, 100), (65536, 56)]


@pytest.mark.parametrize(("sample_count", "time_steps"), SIZES)
@pytest.mark.parametrize(
    "robot",
    [
        RobotSettings(),
        RobotSettings(motion_model="omni"),
        RobotSettings(motion_model="ackermann", footprint=TRIANGLE),
    ],
    ids=lambda robot: robot.motion_model,
)
def test_the_gpu_proposes_what_the_cpu_does_also_after_the_tables_change(
    robot, sample_count, time_steps
):
    settings = ControlSettings(batch_size=sample_count, time_steps=time_steps)
    problem = make_control_problem(robot, settings, "cpu")
    problem.compute_command()
    bank, tables = problem.mppi.noise_bank, problem.cost_tables.tables
    samplers = CpuSampler(bank), GpuSampler(bank, 2 if cuda.SIMULATED else None)
    kernel_inputs = problem.mppi.kernel_inputs
    kernel_inputs[NOISE_SHIFT : NOISE_SHIFT + 3] = 5, 700, 90
    results = []
    for current in (tables, tables._replace(cost=tables.cost * np.float32(3))):
        cpu, gpu = np.full((2, len(bank.noise), 3, PROPOSAL_COUNT), np.nan, np.float32)
        for sampler, proposals in zip(samplers, (cpu, gpu), strict=True):
            sampler.sample_proposals(current, kernel_inputs, proposals)
        results.append(cpu[..., :PREVIOUS])
        np.testing.assert_allclose(gpu[..., :PREVIOUS], results[-1], atol=2e-3, equal_nan=False)
    assert np.abs(results[0] - results[1]).max() > 0.01


def test_a_failure_on_the_gpu_is_a_device_error():
    settings = ControlSettings(batch_size=32, time_steps=10)
    mppi, cost_tables = make_control_problem(RobotSettings(), settings, "cuda")
    too_large = cost_tables.tables._replace(speed=np.ones(10**6, np.float32))
    proposals = np.zeros((2, 3, PROPOSAL_COUNT), np.float32)
    with pytest.raises(DeviceError, match="The GPU failed during control"):
        mppi.sampler.sample_proposals(too_large, mppi.kernel_inputs, proposals)
