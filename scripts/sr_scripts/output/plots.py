"""Line and scatter plots. A panel whose values do not vary is omitted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter
from matplotlib.transforms import Bbox

from sr_agents.evaluation import Curve
from sr_agents.experiment.figures import PANEL_WIDTH, create_figure
from sr_agents.experiment.tables import Rows

COST_LABEL = "Cost (relative multiply-adds)"
MIN_RELATIVE_RANGE = 0.05
"""Costs or sizes that differ by less than this fraction count as constant."""
LABEL_OFFSETS = [(x, y) for y in (0, 8, -8, 16, -16, 24, -24) for x in (6, -6)]
"""Where a point's label may go, in typographic points, in order of preference."""


def plot_sweeps(path: Path, panels: Mapping[str, Mapping[str, Curve]]) -> None:
    """Plot PSNR against regions, with the cost below it if that varies. `panels` maps titles to curves by policy."""
    shows_cost = any(_is_varying(curve.cost) for curves in panels.values() for curve in curves.values())
    metrics = {"psnr": "PSNR (dB)", "cost": "Cost"} if shows_cost else {"psnr": "PSNR (dB)"}
    with create_figure(path, max(6.4, PANEL_WIDTH * len(panels)), 6 if shows_cost else 4.6) as figure:
        subfigures = figure.subfigures(1, len(panels), squeeze=False)[0]
        for (title, curves), subfigure in zip(panels.items(), subfigures, strict=True):
            height_ratios = [2.2, 1][: len(metrics)]
            column = subfigure.subplots(len(metrics), squeeze=False, sharex=True, height_ratios=height_ratios)[:, 0]
            for (metric, label), axes in zip(metrics.items(), column, strict=True):
                _draw_sweep(axes, curves, metric)
                axes.set_ylabel(label)
            column[0].set_title(title)
            column[-1].set(xlabel="Number of regions", xscale="log")
            _set_integer_ticks(column[-1], next(iter(curves.values())).regions)
            subfigure.legend(*column[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)


def _draw_sweep(axes: Axes, curves: Mapping[str, Curve], metric: str) -> None:
    for name, curve in curves.items():
        axes.plot(curve.regions, curve.column(metric), label=f" {name}")  # A label that starts with _ is hidden.
    references = {
        "oracle": ("oracle, for quality alone", "--"),
        "best_model": (f"always {curve.best_model}", ":"),
        "blind": ("blind model", "-."),
    }
    for prefix, (label, linestyle) in references.items():
        if f"{prefix}_{metric}" in curve.rows[0]:
            values = curve.column(f"{prefix}_{metric}")
            marker = "" if len(values) > 1 else "_"
            axes.plot(curve.regions, values, linestyle=linestyle, marker=marker, color="#444444", label=f" {label}")


def plot_tradeoffs(path: Path, panels: Mapping[str, Mapping[str, Rows]]) -> None:
    """Plot PSNR against cost and against the parameter count.

    Args:
        path: The PNG file.
        panels: For each title, groups of points with the keys `name`, `psnr`, `cost` and `parameters`.
    """
    subplots = []  # (title, key of the x axis, the groups' points that a logarithmic axis can show)
    for title, groups in panels.items():
        for key in ("cost", "parameters"):
            visible = {group: [point for point in points if point[key]] for group, points in groups.items()}
            if _is_varying([point[key] for points in visible.values() for point in points]):
                subplots.append((title, key, visible))
    subplots = subplots or [(title, "parameters", visible)]
    column_count = min(2, len(subplots))
    row_count = -(-len(subplots) // column_count)
    with create_figure(path, max(6.4, PANEL_WIDTH * column_count), 4.3 * row_count) as figure:
        labelled_points = {}
        for index, (title, key, visible) in enumerate(subplots):
            axes = figure.add_subplot(row_count, column_count, index + 1)
            _draw_tradeoff(axes, visible, key)
            axes.set_title(title)
            labelled_points[axes] = [(p["name"], p[key], p["psnr"]) for points in visible.values() for p in points]
        figure.draw_without_rendering()
        for axes, points in labelled_points.items():
            _label_points(axes, points)


def _draw_tradeoff(axes: Axes, groups: Mapping[str, Rows], key: str) -> None:
    for index, (group, points) in enumerate(groups.items()):
        psnr_values = [point["psnr"] for point in points]
        layer = 2 + len(groups) - index  # The first group lies on top.
        axes.plot([point[key] for point in points], psnr_values, linestyle="", label=group, zorder=layer)
    x_values = [point[key] for points in groups.values() for point in points]
    spans_a_decade = max(x_values, default=0) > 10 * min(x_values, default=0)
    axes.set(xlabel=COST_LABEL if key == "cost" else "Parameters", ylabel="PSNR (dB)")
    axes.set_xscale("log" if spans_a_decade else "linear")
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if key == "parameters" else "{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.margins(0.18)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=3)


def plot_fusion(path: Path, rows: Rows) -> None:
    """Plot NIQE against RMSE, with a point for each row's `gamma`."""
    with create_figure(path, 6.4, 4) as figure:
        axes = figure.add_subplot()
        axes.plot([row["rmse"] for row in rows], [row["niqe"] for row in rows])
        axes.set(title="MRDN-GAN", xlabel="RMSE (8-bit luma levels)", ylabel="NIQE (lower looks more natural)")
        axes.margins(0.12)
        figure.draw_without_rendering()
        _label_points(axes, [(f"γ = {row['gamma']:g}", row["rmse"], row["niqe"]) for row in rows])


def _is_varying(values: Sequence[float]) -> bool:
    return bool(values) and max(values) - min(values) > MIN_RELATIVE_RANGE * max(values)


def _label_points(axes: Axes, points: Sequence[tuple[str, float, float]]) -> None:
    """Put each label at the first of `LABEL_OFFSETS` where it fits and covers nothing. Needs a drawn figure."""
    positions = [axes.transData.transform((x, y)) for _, x, y in points]
    occupied = [Bbox([position - 4, position + 4]) for position in positions]
    for name, x, y in points:
        for offset in LABEL_OFFSETS:
            alignment = "left" if offset[0] > 0 else "right"
            label = axes.annotate(name, (x, y), offset, textcoords="offset points", ha=alignment, va="center", size=8)
            label.set_in_layout(False)
            extent = label.get_window_extent()
            fits = axes.bbox.x0 < extent.x0 and extent.x1 < axes.bbox.x1 and not extent.count_overlaps(occupied)
            if fits or offset == LABEL_OFFSETS[-1]:
                break
            label.remove()
        occupied.append(extent)
        if offset[1]:
            leader_line = {"arrowstyle": "-", "linewidth": 0.5, "shrinkA": 0}
            axes.annotate("", (x, y), offset, textcoords="offset points", arrowprops=leader_line)


def _set_integer_ticks(axes: Axes, values: Sequence[int]) -> None:
    """Label a logarithmic x axis at the sorted `values`, without those that would overlap."""
    min_ratio = (values[-1] / values[0]) ** 0.08
    ticks = [values[0]]
    for value in values:
        if value / ticks[-1] > min_ratio:
            ticks.append(value)
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.xaxis.minorticks_off()
