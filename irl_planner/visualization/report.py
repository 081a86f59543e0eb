"""An evaluation as a single, self-contained HTML file."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from irl_planner.core.atomic_write import write_atomically
from irl_planner.core.grid_map import GridMap
from irl_planner.planning.evaluation_result import (
    LEARNED,
    PLANNER_LABELS,
    Evaluation,
    EvaluationCase,
)
from irl_planner.planning.planner import Planner
from irl_planner.planning.queries import make_planner
from irl_planner.visualization.plots import (
    BASELINE_COLOUR,
    DEMONSTRATION_COLOUR,
    NOVELTY_THRESHOLD,
    PLAN_COLOUR,
    add_legend,
    draw_cost,
    draw_map,
    draw_paths,
    format_cost_caveat,
    make_figure,
    set_view_limits,
)

# Limits on what the report shows.
_MAX_MAP_COUNT = 3
_MAX_PATHS_PER_MAP = 40
_MAX_WORST_CASE_COUNT = 6
_MAX_FAILURE_COUNT = 20

_CASE_VIEW_MARGIN = 2.0  # [m] around the paths of a worst case


def save_report(
    path: str | Path,
    evaluation: Evaluation,
    title: str,
    header_figure: Figure | None = None,
    summary: Sequence[str] = (),
) -> None:
    """Write the HTML report of `evaluation` to `path`.

    Names from user files appear in the page as escaped text, and never in a plot.

    Args:
        path: The file to write.
        evaluation: The results to report.
        title: The page's title.
        header_figure: A figure to show below the title.
        summary: Lines of text to show before the metrics.
    """
    cases_by_map: dict[GridMap, list[EvaluationCase]] = {}
    for case in evaluation.cases:
        cases_by_map.setdefault(case.demonstration.map, []).append(case)
    largest_groups = sorted(cases_by_map.values(), key=len, reverse=True)[:_MAX_MAP_COUNT]
    planned_cases = [case for case in evaluation.cases if not case.attempts[LEARNED].failure]
    planned_cases.sort(key=lambda case: -case.attempts[LEARNED].distance)
    model = evaluation.model
    metrics = evaluation.figures()
    history = model.metadata.get("history")

    environment = Environment(autoescape=True, undefined=StrictUndefined)
    template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    page = environment.from_string(template).render(
        title=title,
        header_image=None if header_figure is None else _to_data_uri(header_figure),
        summary=summary,
        model=model,
        metrics=metrics,
        table=evaluation.format_rows(),
        failures=metrics["failures"][:_MAX_FAILURE_COUNT],
        cost_caveat=format_cost_caveat(model),
        map_count=len(cases_by_map),
        maps=[_build_map_section(evaluation, cases) for cases in largest_groups],
        worst_cases=[
            (case, _to_data_uri(_plot_case(case, model.layers)))
            for case in planned_cases[:_MAX_WORST_CASE_COUNT]
        ],
        training_curve=_to_data_uri(_plot_training_curve(history)) if history else None,
    )
    with write_atomically(Path(path)) as file:
        file.write(page.encode(errors="replace"))


def _build_map_section(
    evaluation: Evaluation, cases: Sequence[EvaluationCase]
) -> dict[str, object]:
    """Return the template's values for `cases`, which share one map."""
    grid_map = cases[0].demonstration.map
    planner = make_planner(evaluation.model, grid_map, evaluation.settings)
    drawn_cases = cases[:: math.ceil(len(cases) / _MAX_PATHS_PER_MAP)]
    return {
        "name": grid_map.name,
        "drawn_count": len(drawn_cases),
        "case_count": len(cases),
        "has_site": planner.site is not None,
        "novel_fraction": _compute_novel_fraction(planner),
        "cost_image": _to_data_uri(_plot_cost(planner)),
        "paths_image": _to_data_uri(_plot_paths(grid_map, drawn_cases, evaluation.model.layers)),
    }


def _compute_novel_fraction(planner: Planner) -> float:
    """Return the fraction of the free cells that is out of distribution."""
    field, grid_map = planner.field, planner.map
    if field.novelty is None or grid_map.blocked.all():
        return 0.0
    is_free = ~grid_map.blocked[grid_map.grid.to_indices(field.grid.compute_centres())]
    return float(np.mean(field.novelty[is_free] > NOVELTY_THRESHOLD))


def _plot_cost(planner: Planner) -> Figure:
    figure = make_figure(planner.map.grid)
    axes = figure.add_subplot()
    draw_cost(axes, planner)
    add_legend(axes)
    return figure


def _plot_paths(
    grid_map: GridMap, cases: Sequence[EvaluationCase], layers: Sequence[str]
) -> Figure:
    figure = make_figure(grid_map.grid)
    axes = figure.add_subplot()
    draw_map(axes, grid_map, layers)
    tracks = [case.demonstration.points for case in cases]
    plans = [path for case in cases for path in case.get_paths(LEARNED)]
    draw_paths(axes, tracks, DEMONSTRATION_COLOUR, "demonstrated", linewidths=0.8)
    draw_paths(axes, plans, PLAN_COLOUR, "planned", mark_endpoints=True, linewidths=1.3, alpha=0.8)
    add_legend(axes, column_count=2)
    return figure


def _plot_case(case: EvaluationCase, layers: Sequence[str]) -> Figure:
    track = case.demonstration.points
    plans = [path for name in PLANNER_LABELS for path in case.get_paths(name)]
    points = np.vstack([track, *plans])
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    half_width = np.ptp(points, axis=0).max() / 2 + _CASE_VIEW_MARGIN
    grid_map = case.demonstration.map
    map_crop = grid_map.crop_window(grid_map.grid.find_window_around(centre, 1.5 * half_width))

    figure = Figure((5, 4.4), layout="constrained")
    axes = figure.add_subplot()
    draw_map(axes, map_crop, layers)
    for name, line_style in (("shortest", ":"), ("nav2_default", "--")):
        label = PLANNER_LABELS[name]
        draw_paths(axes, case.get_paths(name), BASELINE_COLOUR, label, linestyles=line_style)
    draw_paths(axes, [track], DEMONSTRATION_COLOUR, "demonstrated")
    learned_paths = case.get_paths(LEARNED)
    draw_paths(axes, learned_paths, PLAN_COLOUR, PLANNER_LABELS[LEARNED], mark_endpoints=True)
    set_view_limits(axes, centre[None], half_width)
    add_legend(axes, column_count=2)
    return figure


def _plot_training_curve(history: Sequence[Mapping[str, float]]) -> Figure:
    figure = Figure((7, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="step", ylabel="loss per demonstration")
    for key, colour in (("training_loss", BASELINE_COLOUR), ("validation_loss", PLAN_COLOUR)):
        if points := [(record["step"], record[key]) for record in history if key in record]:
            steps, losses = np.transpose(points)
            axes.plot(steps, losses, ".-", color=colour, label=key.removesuffix("_loss"))
    axes.legend(frameon=False)
    return figure


def _to_data_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
