"""The results of `evaluate` or `tune` as one self-contained HTML page."""

from collections.abc import Mapping
from typing import Any

from shapeseek.core.templates import create_template_environment
from shapeseek.replies.evaluation import InspectionEvaluation

_TICK_COUNT = 6


def _build_error_plot(evaluation: InspectionEvaluation) -> dict[str, object]:
    """The `lines` and `ticks` of the plot macro: both error rates as steps over the threshold."""
    threshold = evaluation["operating_point"]["threshold"]
    scores = [frame["anomaly_score"] for frame in evaluation["frames"]]
    start = 0.95 * min(threshold, *scores)
    # Gross defects would compress the range in which a threshold is chosen.
    stop = min(1.05 * max(threshold, *scores), 2 * threshold)

    def scale_threshold(value: float) -> float:
        return min(max((value - start) / (stop - start), 0), 1)

    curve = [point for point in evaluation["curve"] if point["threshold"] <= stop]
    xs = [scale_threshold(point["threshold"]) for point in curve]
    step_xs = [x for pair in zip(xs, [*xs[1:], 1], strict=True) for x in pair]
    rates: dict[str, list[float | None]] = {
        "False rejects": [point["false_reject_rate"] for point in curve],
        "Escapes": [point["escape_rate"] for point in curve],
    }
    lines: list[object] = [
        (name, step_xs, [y for y in ys for _ in range(2)])
        for name, ys in rates.items()
        if ys[0] is not None
    ]
    lines.append(("Operating point", [scale_threshold(threshold)] * 2, [0, 1]))
    tick_step = (stop - start) / (_TICK_COUNT - 1)
    ticks = [f"{start + index * tick_step:.2f}" for index in range(_TICK_COUNT)]
    return {"lines": lines, "ticks": ticks}


def render_report(
    command_name: str, result: dict[str, Any], thumbnails: Mapping[str, str] | None = None
) -> str:
    """`thumbnails` maps region ids to data URLs."""
    environment = create_template_environment(
        "shapeseek.cli",
        {
            "percent": lambda fraction: f"{100 * fraction:.0f}",
            "fixed": lambda value, decimal_count=3: f"{value:.{decimal_count}f}",
        },
    )
    error_plot = _build_error_plot(result["inspection"]) if "inspection" in result else None
    template = environment.get_template(f"{command_name}.html")
    return template.render(result, error_plot=error_plot, thumbnails=thumbnails or {})
