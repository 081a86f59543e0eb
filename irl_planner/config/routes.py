"""Settings for learning the edge costs of a route graph."""

from dataclasses import dataclass

from irl_planner.config.schema import Section, declare_setting


@dataclass(frozen=True)
class RouteSettings(Section):
    """The `routes` section."""

    SECTION_NAME = "routes"

    method: str = declare_setting(
        "maxent", "Learning method for the graph", choices=("maxent", "learch")
    )
    feature: tuple[str, ...] = declare_setting(
        (), "Metadata key or operation to use as a feature; may be repeated; if empty, all are used"
    )
    edge_memory: float = declare_setting(
        2.5,
        "Upper bound on the prior standard deviation of the per-edge residuals; 0 disables them",
        minimum=0,
        maximum=10,
    )
    match_distance: float = declare_setting(
        1.0, "Maximum distance from a track to its matched edge [m]", minimum=0.05, maximum=100
    )
    held_out_share: float = declare_setting(
        0.2, "Fraction of the trips held out to evaluate the costs", minimum=0, maximum=0.5
    )
    seed: int = declare_setting(
        0, "Random seed of the held-out split and of LEARCH's batches", minimum=0
    )
