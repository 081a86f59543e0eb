"""MaxEnt and LEARCH on the street graphs of test/graph_fixtures.py, whose driver has known weights.

Run it alone with `python benchmarks/studies/route_graphs.py`.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from irl_planner.config.routes import RouteSettings
from irl_planner.pipeline.routes import learn_routes, load_route_graph
from irl_planner.route_graph.agreement import compute_agreement

sys.path.append(str(Path(__file__).resolve().parents[2] / "test"))

import graph_fixtures

NODES_PER_SIDE = 10
TRAINING_TRIP_COUNT = 100
TEST_TRIP_COUNT = 200
CASES = ((0.0, True), (0.25, True), (0.0, False))
"""The driver's noise, and whether the learner sees the tags of the graph."""
METRIC_DECIMALS = (0, 0, 1, 1, 2)  # for each value of `run_trial`


def run_trial(method: str, noise: float, has_tags: bool, seed: int) -> list[float]:
    """Train `method` on the town of `seed`, from a driver with `noise`.

    Returns:
        The percentage of test trips that the learned costs reproduce, the percentage that shortest
        routes reproduce and, if `has_tags`, the three learned weights.
    """
    with tempfile.TemporaryDirectory() as directory:
        town = graph_fixtures.make_town(seed, NODES_PER_SIDE)
        graph = load_route_graph(graph_fixtures.write_graph(Path(directory) / "town", town))
    true_costs = graph_fixtures.compute_planted_costs(graph)
    trips = graph_fixtures.simulate_trips(graph, true_costs, TRAINING_TRIP_COUNT, seed, noise)
    test_trips = graph_fixtures.simulate_trips(graph, true_costs, TEST_TRIP_COUNT, 1000 + seed)
    training_graph = graph if has_tags else replace(graph, per_traversal={}, per_metre={})
    settings = RouteSettings(method, held_out_share=0, seed=seed)
    learned = learn_routes(training_graph, trips, settings).edges
    percentages = [
        100 * compute_agreement(graph, costs, test_trips).exact_fraction
        for costs in (learned.costs, graph.lengths)
    ]
    return [*percentages, *learned.per_traversal.values(), *learned.per_metre.values()]


def run_study(seed_count: int, data_directory: Path | None, output_directory: Path) -> str:
    """Return the table of means and standard deviations over `seed_count` seeds."""
    lines = [
        "| driver | method | reproduced [%] | by shortest routes [%] "
        f"| bridge ({graph_fixtures.BRIDGE:g} m) | stop light ({graph_fixtures.STOP_LIGHT:g} m) "
        f"| gravel ({graph_fixtures.GRAVEL:g} m/m) |",
        "|---" * 7 + "|",
    ]
    for noise, has_tags in CASES:
        driver = f"noise {noise:g}" if noise else "exact"
        if not has_tags:
            driver += ", tags hidden"
        for method in ("maxent", "learch"):
            results = [run_trial(method, noise, has_tags, seed) for seed in range(seed_count)]
            cells = [""] * len(METRIC_DECIMALS)
            for index, values in enumerate(np.transpose(results)):
                digits = METRIC_DECIMALS[index]
                cells[index] = f"{values.mean():.{digits}f} ± {values.std():.{digits}f}"
            lines.append(f"| {driver} | `{method}` | {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(run_study(5, None, Path()))
