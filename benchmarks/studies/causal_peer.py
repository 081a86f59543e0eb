"""Our state densities and policies against those of the `imitation` package, on random MDPs.

Its full installation is large and pins old libraries, so install only what is needed, separately:

    pip install --no-deps --target /tmp/peer imitation==1.0.1 seals==0.2.1 gymnasium==0.29.1 \\
        stable-baselines3==2.2.1 cloudpickle farama-notifications pandas
    PYTHONPATH=/tmp/peer python benchmarks/studies/causal_peer.py
"""

import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from irl_planner.learners.causal import TabularMdp

CASES = ((5, 2, 4, 5), (50, 4, 30, 50), (1024, 5, 32, 5))
"""The state count, action count, horizon and successor count of each MDP."""
DISCOUNT = 0.9  # of the compared policies; the densities are undiscounted


def run_study(seed_count: int, data_directory: Path | None, output_directory: Path) -> str:
    """Return a table of the largest differences and the median times over `seed_count` seeds."""
    if find_spec("imitation") is None:
        return "Skipped: `imitation` is not installed; see benchmarks/studies/causal_peer.py."
    lines = ["| states × actions × horizon | densities | policy | ours | `imitation` |"]
    lines.append("|---" * 5 + "|")
    for case in CASES:
        results = np.array([compare_solvers(*case, seed) for seed in range(seed_count)])
        errors = (f"{error:.0e}" for error in results[:, :2].max(axis=0))
        times = (f"{1e3 * seconds:.2f} ms" for seconds in np.median(results[:, 2:], axis=0))
        lines.append(f"| {' × '.join(map(str, case[:3]))} | {' | '.join([*errors, *times])} |")
    return "\n".join(lines)


def compare_solvers(
    state_count: int, action_count: int, horizon: int, successor_count: int, seed: int
) -> tuple[float, float, float, float]:
    """Solve the random MDP of `seed`, in which each action leads to `successor_count` states.

    Returns:
        The largest difference of the densities, that of the discounted policies, and our and the
        peer's CPU time [s] for the densities.
    """
    from imitation.algorithms.mce_irl import mce_occupancy_measures, mce_partition_fh
    from seals.base_envs import TabularModelMDP

    random = np.random.default_rng(seed)
    transitions = np.zeros((state_count, action_count, state_count))
    for row in transitions.reshape(-1, state_count):
        probabilities = random.dirichlet([1] * successor_count)
        row[random.choice(state_count, successor_count, replace=False)] = probabilities
    cost = random.normal(0, 2, state_count)
    initial_distribution = random.dirichlet([1] * state_count)
    peer_mdp = TabularModelMDP(
        transition_matrix=transitions,
        reward_matrix=-cost,
        horizon=horizon,
        initial_state_dist=initial_distribution,
    )
    mdp = TabularMdp(transitions, horizon)

    start_time = time.process_time()
    densities = mdp.state_densities(cost, initial_distribution)
    our_seconds = time.process_time() - start_time
    start_time = time.process_time()
    peer_densities, _ = mce_occupancy_measures(peer_mdp)
    peer_seconds = time.process_time() - start_time

    policy = TabularMdp(transitions, horizon, DISCOUNT).policy(cost)
    _, _, peer_policy = mce_partition_fh(peer_mdp, discount=DISCOUNT)
    density_error = np.abs(densities - peer_densities).max()
    policy_error = np.abs(policy - peer_policy).max()
    return density_error, policy_error, our_seconds, peer_seconds


if __name__ == "__main__":
    print(run_study(5, None, Path()))
