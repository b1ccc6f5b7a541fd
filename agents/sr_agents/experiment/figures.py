"""The appearance of every figure, how it is saved, and learning curves."""

from __future__ import annotations

__lazy_modules__ = ["sr_agents.experiment.statistics"]

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sr_agents.experiment.statistics import LearningCurve, compute_curve_band
from sr_zoo.storage.atomic import write_atomically

type CurvesByAgent = Mapping[str, Sequence[LearningCurve]]

PANEL_WIDTH = 4.8
CURVE_LABELS = {"score": "Validation score", "validation_return": "Validation return", "return": "Training return"}
"""The metrics of a learning curve, in order of preference."""
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
"""From Okabe and Ito's palette. Lines also differ in their markers, for color-blind readers and for print."""
STYLE: Any = {
    "text.parse_math": False,  # A policy's or a file's name may contain `$`.
    "pdf.fonttype": 42,  # Publishers reject Type 3 fonts.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.titlesize": 11,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=COLORS, marker=list("os^DvP")),
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 5,
}


@contextmanager
def create_figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of this size in inches, and save it as `path` (a PNG file) and as a PDF file beside it."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(width, height), dpi=130, layout="constrained")
        yield figure
        for suffix in (".png", ".pdf"):
            with write_atomically(path.with_suffix(suffix)) as temporary_path:
                figure.savefig(temporary_path, format=suffix[1:])


def plot_learning_curves(path: Path, panels: Mapping[str, CurvesByAgent]) -> None:
    """Plot each agent's interquartile mean over its seeds, in a band that is the 95% bootstrap interval.

    Args:
        path: the PNG file.
        panels: for each title and agent, the curve of each seed. An agent has the same style in every panel.
    """
    agent_names = dict.fromkeys(name for agents in panels.values() for name in agents)
    styles = dict(zip(agent_names, cycle(cycler(linestyle=["-", "--", ":"]) * STYLE["axes.prop_cycle"])))
    column_count = len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels)))
    row_count = math.ceil(len(panels) / column_count)
    with create_figure(path, max(6.4, PANEL_WIDTH * column_count), 0.5 + 3.5 * row_count) as figure:
        for index, (title, agents) in enumerate(panels.items()):
            axes = figure.add_subplot(row_count, column_count, index + 1, title=title, xlabel="Steps (thousands)")
            _draw_learning_curves(axes, agents, styles)
        handles = [Line2D([], [], **style) for style in styles.values()]
        figure.legend(handles, list(styles), loc="outside lower center", ncols=2 * column_count)


def _draw_learning_curves(axes: Axes, agents: CurvesByAgent, styles: Mapping[str, Mapping[str, Any]]) -> None:
    """Draw the first of `CURVE_LABELS` that every curve has; failing that, the curves that have the last."""

    def has_metric(curve: LearningCurve, metric: str) -> bool:
        return any(metric in point for point in curve)

    all_curves = [curve for curves in agents.values() for curve in curves]
    metric = next((name for name in CURVE_LABELS if all(has_metric(curve, name) for curve in all_curves)), "return")
    axes.set_ylabel(CURVE_LABELS[metric])
    for name, curves in agents.items():
        if curves := [curve for curve in curves if has_metric(curve, metric)]:
            steps, intervals = compute_curve_band(curves, metric)
            means, lows, highs = zip(*intervals, strict=True)
            color = styles[name]["color"]
            axes.plot(steps / 1000, means, **styles[name])
            if len(steps) > 1:
                axes.fill_between(steps / 1000, lows, highs, color=color, alpha=0.18, linewidth=0)
            else:
                axes.vlines(steps / 1000, lows, highs, color=color, alpha=0.5)
