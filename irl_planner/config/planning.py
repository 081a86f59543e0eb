"""Settings of the global planner."""

from dataclasses import dataclass

from irl_planner.config.schema import Section, declare_setting


@dataclass(frozen=True)
class PlanningSettings(Section):
    """The `planning` section."""

    SECTION_NAME = "planning"

    site: str = declare_setting(
        "auto",
        "Whether to apply the learned site residual; auto applies it on a recognised map",
        choices=("auto", "on", "off"),
    )
