"""Learn the edge costs of a nav2_route graph from driven tracks or listed routes.

The graph is copied to --out, and each edge gets `metadata.learned_cost`, in equivalent metres of an
edge without features. The rest of the file is preserved, so --out may be GRAPH itself.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from irl_planner.cli.options import read_settings
from irl_planner.cli.progress_bar import open_progress_bar
from irl_planner.cli.sources import add_source_arguments, load_sources
from irl_planner.config.routes import RouteSettings
from irl_planner.core.errors import InputError

if TYPE_CHECKING:
    from irl_planner.pipeline.routes import LearnedRoutes

_GRAPH_SUFFIXES = (".geojson", ".json")
_MAX_PRINTED_RESIDUALS = 5  # number of edges
_MIN_PRINTED_RESIDUAL = 0.15  # magnitude, as a fraction of the edge's length
_SCORER_INSTRUCTIONS = """\
route_server reads the costs with these parameters, in addition to your other scorers:
  edge_cost_functions: [LearnedScorer, DynamicEdgesScorer]
  LearnedScorer: {plugin: "nav2_route::PenaltyScorer", penalty_tag: learned_cost}
  DynamicEdgesScorer: {plugin: "nav2_route::DynamicEdgesScorer"}"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `routes` to `parser`."""
    parser.add_argument("graph", type=Path, metavar="GRAPH", help="nav2_route GeoJSON file")
    parser.add_argument("--out", type=Path, required=True, metavar="GEOJSON", help="output file")
    parser.add_argument(
        "--fixed",
        action="store_true",
        help="also write `cost` with `overridable: false`: route_server then needs no parameters, "
        "but skips every scorer, so it no longer detects closed or blocked edges",
    )
    add_source_arguments(
        parser,
        *(f"routes.{name}" for name, _, _ in RouteSettings().iter_settings()),
        source_help="a bag, a scene, a directory of them, or a CSV file with columns route,node",
    )


def run_command(arguments: argparse.Namespace) -> int:
    """Learn the edge costs, write the graph, print the weights and metrics, and return 0."""
    settings = read_settings(arguments)
    if arguments.out.suffix.lower() not in _GRAPH_SUFFIXES:
        raise InputError(f"{arguments.out}: is not a GeoJSON file name; end --out in .geojson")

    from irl_planner.datasets.scenes import TRACKS_FILE
    from irl_planner.pipeline import routes

    graph = routes.load_route_graph(arguments.graph)
    table_paths = {  # keyed by resolved path, so that a repeated file is read once
        path.resolve(): path
        for path in arguments.sources
        if path.suffix.lower() == ".csv" and path.name != TRACKS_FILE
    }
    trips = [trip for path in table_paths.values() for trip in routes.read_trips(path, graph)]
    arguments.sources = [path for path in arguments.sources if path.resolve() not in table_paths]
    demonstrations = load_sources(arguments, settings) if arguments.sources else []
    with open_progress_bar() as progress:
        if demonstrations:
            trips += routes.match_tracks(graph, demonstrations, settings.routes, progress)
        learned = routes.learn_routes(graph, trips, settings.routes, progress)
    routes.save_route_costs(arguments.graph, learned.edges.costs, arguments.out, arguments.fixed)

    print(f"{arguments.out}: costs of {len(graph.starts)} edges by {settings.routes.method}")
    _print_weights(learned)
    _print_largest_residuals(learned)
    for name, (agreement, baseline) in learned.metrics.items():
        print(
            f"{name}, {agreement.trip_count} trips: {agreement.exact_fraction:.0%} reproduced and "
            f"{agreement.overlap:.0%} overlap by length "
            f"(shortest routes: {baseline.exact_fraction:.0%} and {baseline.overlap:.0%})"
        )
    if graph.fixed_costs:
        print(f"{len(graph.fixed_costs)} edge(s) keep the fixed cost that the graph specifies")
    if not arguments.fixed:
        print(_SCORER_INSTRUCTIONS)
    return 0


def _print_weights(learned: "LearnedRoutes") -> None:
    for weights, unit in (
        (learned.edges.per_traversal, "each"),
        (learned.edges.per_metre, "per metre"),
    ):
        for name, weight in weights.items():
            print(f"  {weight:+9.3g} m {unit}: {name}")


def _print_largest_residuals(learned: "LearnedRoutes") -> None:
    """Print the edges whose cost per metre deviates most from what their features predict."""
    graph = learned.graph
    residuals = learned.edges.residuals.copy()
    residuals[list(graph.fixed_costs)] = 0
    for edge in (-abs(residuals) / graph.lengths).argsort()[:_MAX_PRINTED_RESIDUALS]:
        residual, length = residuals[edge], graph.lengths[edge]
        if abs(residual) >= _MIN_PRINTED_RESIDUAL * length:
            start, end = graph.node_ids[[graph.starts[edge], graph.ends[edge]]]
            print(f"  {residual:+9.3g} m on the {length:.3g} m edge from {start} to {end}")
