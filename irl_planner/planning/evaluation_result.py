"""The result of comparing plans with demonstrations, as metrics and as a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from irl_planner.config.settings import Settings
from irl_planner.core.arrays import Floats
from irl_planner.core.demonstration import Demonstration
from irl_planner.core.paths import compute_path_length
from irl_planner.model.model import Model

LEARNED = "learned"
"""Name of the planner that uses the evaluated model."""

PLANNER_LABELS = {
    LEARNED: "learned cost",
    "shortest": "shortest path",
    "nav2_default": "Nav2's defaults",
}
"""The display label for the name of each evaluated planner."""

_METRIC_HEADINGS = {
    "mhd_mean_m": "distance [m]",
    "mhd_p90_m": "90th percentile [m]",
    "log_likelihood_per_m": "log-likelihood [1/m]",
    "clearance_m": "clearance [m]",
}


@dataclass(frozen=True, eq=False)
class PlanAttempt:
    """One planner's result for the endpoints of one demonstration."""

    path: Floats | None
    """(N, 2) map-frame path [m], or None if planning failed."""
    failure: str = ""
    """The error message if planning failed."""
    distance: float = math.nan
    """Modified Hausdorff distance [m] from the demonstration."""
    clearance: float = math.nan
    """Minimum distance [m] from the robot's centre to an obstacle along the path."""
    log_likelihood: float = math.nan
    """Log-likelihood of the demonstration under the planner's cost."""


@dataclass(frozen=True, eq=False)
class EvaluationCase:
    """A demonstration and every planner's result for it."""

    demonstration: Demonstration
    clearance: float
    """Minimum distance [m] from the robot's centre to an obstacle along the demonstration."""
    attempts: dict[str, PlanAttempt]
    """The results by planner name."""
    trained_on: bool
    """Whether the demonstration is in the model's training set."""

    def get_paths(self, planner_name: str) -> list[Floats]:
        """Return a list with the (N, 2) path of `planner_name`, or an empty list if it failed."""
        path = self.attempts[planner_name].path
        return [] if path is None else [path]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """All evaluation cases of one model."""

    model: Model
    settings: Settings
    cases: list[EvaluationCase]

    def figures(self) -> dict[str, Any]:
        """Return the metrics as JSON-serialisable values. A mean over no values is None."""
        return {
            "demonstrations": len(self.cases),
            "trained_on": sum(case.trained_on for case in self.cases),
            "driven_m": _sum_demonstrated_length(self.cases),
            "demonstrated_clearance_m": _compute_mean([case.clearance for case in self.cases]),
            "planners": {name: self._compute_planner_metrics(name) for name in PLANNER_LABELS},
            "failures": [
                {"demonstration": case.demonstration.name, "reason": case.attempts[LEARNED].failure}
                for case in self.cases
                if case.attempts[LEARNED].failure
            ],
        }

    def format_rows(self) -> list[list[str]]:
        """Return the metrics as table rows of strings, starting with the header row."""
        metrics = self.figures()
        rows = [["", *_METRIC_HEADINGS.values(), "failed"]]
        for name, planner_metrics in metrics["planners"].items():
            values = [planner_metrics[key] for key in _METRIC_HEADINGS]
            cells = ["-" if value is None else f"{value:.3f}" for value in values]
            rows.append([PLANNER_LABELS[name], *cells, str(planner_metrics["failed"])])
        demonstrated_clearance = f"{metrics['demonstrated_clearance_m']:.3f}"
        rows.append(["demonstrations", "", "", "", demonstrated_clearance, ""])
        return rows

    def format_text(self) -> str:
        """Return the table of `format_rows` as text with aligned columns."""
        rows = self.format_rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = []
        for label, *cells in rows:
            aligned_cells = map(str.rjust, cells, widths[1:])
            lines.append("  ".join([label.ljust(widths[0]), *aligned_cells]).rstrip())
        return "\n".join(lines)

    def _compute_planner_metrics(self, name: str) -> dict[str, float | None]:
        successes = [case.attempts[name] for case in self.cases if not case.attempts[name].failure]
        distances = [attempt.distance for attempt in successes]
        scored_cases = [
            case for case in self.cases if math.isfinite(case.attempts[name].log_likelihood)
        ]
        scored_length = _sum_demonstrated_length(scored_cases)
        log_likelihood = sum(case.attempts[name].log_likelihood for case in scored_cases)
        return {
            "mhd_mean_m": _compute_mean(distances),
            "mhd_p90_m": float(np.percentile(distances, 90)) if distances else None,
            "log_likelihood_per_m": log_likelihood / scored_length if scored_length else None,
            "clearance_m": _compute_mean([attempt.clearance for attempt in successes]),
            "failed": len(self.cases) - len(successes),
        }


def _sum_demonstrated_length(cases: Sequence[EvaluationCase]) -> float:
    return sum(compute_path_length(case.demonstration.points) for case in cases)


def _compute_mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None
