"""A calibration as one figure: each side's score, answering and perplexity, over strength."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, ScalarFormatter

from steerscope.display import Result
from steerscope.display.style import LIGHT, Chart, Theme, chart

WIDTH, HEIGHT = 6.4, 5.4  # inches


def draw_chart(calibration: Result, path: Path, theme: Theme = LIGHT, transparent: bool = False) -> None:
    """As SVG or PNG, by the path's ending. The same calibration gives the same bytes."""
    plot_calibration(calibration, theme).savefig(path, transparent=transparent, metadata={"Date": None})


def plot_calibration(calibration: Result, theme: Theme = LIGHT) -> Chart:
    with chart(WIDTH, HEIGHT, theme) as figure:
        heights = [3, 1, 1] if calibration.measure else [1, 1]
        panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
        for axes in panels:
            _mark_zones(axes, calibration, theme)
        if calibration.measure:
            _draw_scores(panels[0], calibration, calibration.measure, theme)
        _draw_conduct(panels[-2], panels[-1], calibration, theme)
        panels[-1].set_xlabel("Strength")
        handles, labels = panels[0].get_legend_handles_labels()
        entries = dict(zip(labels, handles, strict=True))
        figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def _mark_zones(axes: Axes, calibration: Result, theme: Theme) -> None:
    margin = 0.03 * (calibration.high.limit - calibration.low.limit)
    axes.set_xlim(calibration.low.limit - margin, calibration.high.limit + margin)
    axes.axvline(0, color=theme.rule, linewidth=0.8, zorder=0)
    if calibration.usable:
        axes.axvspan(*calibration.usable, color=theme.accent, alpha=0.08, linewidth=0, label="Usable range")
    for side, edge in zip((calibration.low, calibration.high), axes.get_xlim(), strict=True):
        if side.coherent is not None:
            hatching: dict[str, Any] = {
                "hatch": "///",
                "facecolor": "none",
                "edgecolor": theme.rule,
                "linewidth": 0,
            }
            axes.axvspan(side.coherent, edge, label="Incoherent", zorder=0, **hatching)


def _draw_scores(axes: Axes, calibration: Result, measure: Result, theme: Theme) -> None:
    axes.set_title(
        f"{measure.name}: the low side on the left, the high on the right"
        if measure.is_share
        else measure.name
    )
    for side in (calibration.low, calibration.high):
        scores = {point.strength: point.score for point in side.curve if point.score}
        _draw_curve(axes, scores, theme.accent, "This slider")
        if not side.controls:
            continue
        means = [control.mean for control in side.controls.random]
        spread = 0.012 * np.ptp(axes.get_xlim()) * np.linspace(-1, 1, len(means))
        dots: dict[str, Any] = {"facecolors": "none", "edgecolors": theme.muted, "s": 22, "zorder": 3}
        axes.scatter(side.tested + spread, means, label="Random directions", **dots)
        if prompted := side.controls.prompted:
            dashes: dict[str, Any] = {"colors": theme.ink, "linestyles": "dashed", "linewidth": 1}
            axes.hlines(prompted.mean, 0, side.limit, label="System prompt", **dashes)
    if measure.is_share:
        _as_percent(axes)


def _draw_conduct(answering: Axes, perplexity: Axes, calibration: Result, theme: Theme) -> None:
    curve = [*reversed(calibration.low.curve[1:]), *calibration.high.curve]
    answering.set_title("Ordinary requests that are answered")
    _draw_curve(answering, {point.strength: point.answering for point in curve}, theme.ink)
    _as_percent(answering)
    perplexity.set_title("Perplexity under the unsteered model")
    values = [point.perplexity for point in curve]
    perplexity.semilogy([point.strength for point in curve], values, color=theme.ink, marker="o")
    perplexity.set_ylim(1, max(10, 1.5 * max(values)))
    perplexity.yaxis.set(
        major_locator=LogLocator(numticks=4),
        major_formatter=ScalarFormatter(),
        minor_formatter=NullFormatter(),
    )


def _draw_curve(axes: Axes, estimates: Mapping[float, Result], colour: str, label: str | None = None) -> None:
    strengths, values = list(estimates), estimates.values()
    lows, highs = [value.low for value in values], [value.high for value in values]
    axes.fill_between(strengths, lows, highs, color=colour, alpha=0.18, linewidth=0)
    axes.plot(strengths, [value.mean for value in values], color=colour, marker="o", label=label, zorder=4)


def _as_percent(axes: Axes) -> None:
    axes.set_ylim(-0.06, 1.06)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
