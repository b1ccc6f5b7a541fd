"""Interquartile means over seeds, with bootstrap intervals (Agarwal et al. 2021)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sr_agents.evaluation.bootstrap import (
    Indices,
    Interval,
    bootstrap_metrics,
    compute_interquartile_mean,
    compute_intervals,
)
from sr_agents.evaluation.results import Results
from sr_agents.experiment.tables import Rows

type LearningCurve = Sequence[Mapping[str, float]]
"""Points with the key `steps` and some metrics, in the order of training."""

BOUND_SUFFIXES = ("_low", "_high")


def summarize_runs(runs: Sequence[Results], reference: Results | None = None) -> dict[str, float | None]:
    """Return one policy's metrics over its seeds, each with the bounds `{metric}_low` and `{metric}_high`.

    Args:
        runs: the results of each seed, on the same episodes.
        reference: results on those episodes, over which `psnr_gain` is added.

    Returns:
        `score`, `psnr`, `cost` and `return`. A value that is undefined is None.
    """
    intervals = compute_intervals(runs, reference or runs[0])
    columns: dict[str, float | None] = {}
    for metric in ("score", "psnr", *(["psnr_gain"] if reference else []), "cost", "return"):
        columns |= _flatten_interval(metric, intervals.get(metric, Interval(math.nan, math.nan, math.nan)))
    return columns


def summarize_conditions(conditions: Sequence[Sequence[Results]]) -> dict[str, float | None]:
    """Return the interquartile mean of the scores of all conditions and seeds, with its bounds.

    Conditions that share an image are resampled together, as are the runs of one seed.

    Args:
        conditions: for each condition, the results of the same seeds.
    """
    episode_hashes = [[runs[0].manifest["images"][i]["hash"] for i in runs[0].image_indices] for runs in conditions]
    image_hashes = np.unique(np.concatenate(episode_hashes))
    episode_images = [np.searchsorted(image_hashes, hashes) for hashes in episode_hashes]

    def compute_score(image_sample: Indices, seed_sample: Indices) -> list[float]:
        image_weights = np.bincount(image_sample, minlength=len(image_hashes))
        scores = [
            runs[seed].compute_score(runs[seed].task_returns, image_weights[images])
            for runs, images in zip(conditions, episode_images, strict=True)
            if image_weights[images].any()
            for seed in seed_sample
        ]
        return [compute_interquartile_mean(np.array(scores, float))]

    (interval,) = bootstrap_metrics(compute_score, len(image_hashes), len(conditions[0]))
    return _flatten_interval("score", interval)


def compute_curve_band(curves: Sequence[LearningCurve], metric: str) -> tuple[NDArray[np.float64], list[Interval]]:
    """Return steps, and the interquartile mean of `metric` at each with an interval that resamples the `curves`.

    The steps are the first curve's, within the range that all curves cover. The other curves are interpolated.
    """
    # Each has shape (2, points): the steps and the values.
    series = [np.array([(p["steps"], p[metric]) for p in curve if metric in p], float).T for curve in curves]
    first_step = max(steps[0] for steps, _ in series)
    last_step = min(steps[-1] for steps, _ in series)
    common_steps = np.unique(np.clip(series[0][0], first_step, last_step))
    values = np.array([np.interp(common_steps, *points) for points in series])  # Shape (curves, steps).
    return common_steps, bootstrap_metrics(lambda sample, _: compute_interquartile_mean(values[sample]), len(curves))


def merge_interval_columns(rows: Rows) -> list[dict[str, Any]]:
    """Return `rows` with each metric and its two bounds as one cell, such as `0.712 [0.690, 0.731]`."""

    def format_cell(row: Mapping[str, Any], column: str) -> Any:
        low, high = (row.get(column + suffix) for suffix in BOUND_SUFFIXES)
        return row[column] if low is None or high is None else f"{row[column]:.3f} [{low:.3f}, {high:.3f}]"

    return [{column: format_cell(row, column) for column in row if not column.endswith(BOUND_SUFFIXES)} for row in rows]


def _flatten_interval(metric: str, interval: Interval) -> dict[str, float | None]:
    """JSON has no NaN, so an undefined value becomes None."""
    suffixes = ("", *BOUND_SUFFIXES)
    return {metric + suffix: None if math.isnan(x) else x for suffix, x in zip(suffixes, interval, strict=True)}
