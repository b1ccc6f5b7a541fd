"""Bootstrap confidence intervals that resample images, since the crops of one image are not independent."""

from __future__ import annotations

__lazy_modules__ = ["scipy"]

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from sr_agents.evaluation.results import Results

CONFIDENCE_LEVEL = 0.95
RESAMPLE_COUNT = 1000

type Indices = NDArray[np.int64]


class Interval(NamedTuple):
    """An estimate and its percentile interval. With a single image, the bounds are NaN."""

    mean: float
    low: float
    high: float


def compute_interquartile_mean(values: ArrayLike) -> Any:
    """Return the mean along axis 0 without the lowest and the highest quarter, rounded down to whole values."""
    ranked = np.sort(values, axis=0)
    quartile_count = len(ranked) // 4
    return ranked[quartile_count : len(ranked) - quartile_count].mean(0)


def compute_intervals(
    runs: Sequence[Results], reference: Results, resample_count: int = RESAMPLE_COUNT
) -> dict[str, Interval]:
    """Return 95% intervals for one policy, resampling both its runs and the images.

    The estimate is the interquartile mean over the runs, which for up to three runs is their mean.

    Args:
        runs: the policy's results under different seeds, all on the same episodes.
        reference: the results on those episodes that `psnr_gain` is paired with.
        resample_count: the number of bootstrap resamples.

    Returns:
        Intervals for `psnr`, `psnr_gain`, `cost`, `return` and, if it is defined, `score`.

    Raises:
        ValueError: the results are not of the same episodes.
    """
    episode_keys = [[(row["episode"], row["image"]) for row in results.rows] for results in (reference, *runs)]
    if any(keys != episode_keys[0] for keys in episode_keys):
        raise ValueError("runs and reference must be results on the same episodes")
    # Shapes (runs, episodes).
    columns = {name: np.array([run.column(name) for run in runs]) for name in ("psnr", "cost", "return")}
    columns["psnr_gain"] = columns["psnr"] - reference.column("psnr")
    task_returns = np.array([run.task_returns for run in runs])
    images, episode_images = np.unique(reference.image_indices, return_inverse=True)

    def compute_metrics(image_sample: Indices, run_sample: Indices) -> list[float]:
        weights = np.bincount(image_sample, minlength=len(images))[episode_images]
        # An undefined score becomes NaN.
        scores = np.array([reference.compute_score(returns, weights) for returns in task_returns], float)
        means = [column @ weights / weights.sum() for column in columns.values()]
        run_metrics = np.array([scores, *means]).T[run_sample]  # (runs, metrics)
        return list(compute_interquartile_mean(run_metrics))

    intervals = bootstrap_metrics(compute_metrics, len(images), len(runs), resample_count)
    named_intervals = zip(["score", *columns], intervals, strict=True)
    return {name: interval for name, interval in named_intervals if not math.isnan(interval.mean)}


def bootstrap_metrics(
    compute_metrics: Callable[[Indices, Indices], Sequence[float]],
    image_count: int,
    run_count: int = 1,
    resample_count: int = RESAMPLE_COUNT,
) -> list[Interval]:
    """Return an interval for each value of `compute_metrics(image_indices, run_indices)`."""
    images = np.arange(image_count)
    runs = np.arange(run_count)
    estimates = compute_metrics(images, runs)
    if image_count < 2:
        return [Interval(float(estimate), math.nan, math.nan) for estimate in estimates]

    def compute_statistic(image_sample: Indices, run_sample: Indices = runs) -> NDArray[np.float64]:
        return np.array(compute_metrics(image_sample.astype(int), run_sample.astype(int)))

    with warnings.catch_warnings():
        # An undefined score gives NaN bounds, and needs no warning.
        warnings.simplefilter("ignore", scipy.stats.DegenerateDataWarning)
        bounds = scipy.stats.bootstrap(
            (images, runs) if run_count > 1 else (images,),
            compute_statistic,
            n_resamples=resample_count,
            vectorized=False,
            confidence_level=CONFIDENCE_LEVEL,
            method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
    return [Interval(*map(float, values)) for values in zip(estimates, bounds.low, bounds.high, strict=True)]
