"""Choose the pixel values that map to black and white, for images that are not 8-bit."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sr_zoo.typing import ImageArray

OUTLIER_FRACTION = 0.001
"""The largest fraction of the values, at each end of their range, that can be outliers."""
OVERSHOOT_TOLERANCE = 0.1
"""The fraction of a nominal range by which values may leave it, as they do after resampling."""
MAX_SAMPLE_COUNT = 1 << 18
"""The number of values from which quantiles are estimated."""


class IntensityWindow(NamedTuple):
    """The values that map to black (`low`) and to white (`high`)."""

    low: float
    high: float


def get_full_scale(dtype: np.dtype[Any]) -> float:
    """Return the value of full opacity or full ink: 1 for floats, otherwise the maximum of `dtype`."""
    return 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max)


def find_nominal_white(dtype: np.dtype[Any], maximum: float) -> float | None:
    """Return the smallest conventional white level of `dtype` that is at least `maximum`, if there is one."""
    full_scale = get_full_scale(dtype)
    if dtype.kind == "f":
        levels = [1.0, 255.0, 65535.0]
    else:
        levels = [min(level, full_scale) for level in (255.0, 65535.0, full_scale)]
    return next((level for level in levels if maximum <= level), None)


def compute_window(values: ImageArray) -> IntensityWindow:
    """Return the intensity window of `values`, an array of any shape.

    The window is the nominal range (0 to 1, 255 or 65535) if the values fill a quarter of it, or if they are 8-bit
    levels stored in a wider type. Otherwise, as for 12 bits in 16, it is the range of the values without outliers.
    """
    if values.dtype == np.uint8 or not values.size:
        return IntensityWindow(0.0, get_full_scale(values.dtype))
    # An odd stride is unlikely to stay in one column or one band.
    sample = values.ravel()[:: values.size // MAX_SAMPLE_COUNT | 1].astype(np.float64)
    low, high = _compute_inlier_range(values, sample)

    tolerance = OVERSHOOT_TOLERANCE if values.dtype.kind == "f" else 0.0
    white = find_nominal_white(values.dtype, high / (1 + tolerance))
    if white is not None and low >= -tolerance * white:
        levels = sample * (255 / white)
        has_8_bit_levels = np.abs(levels - levels.round()).max() < 1e-4 and high >= white / 510
        if high - low >= white / 4 or high == low or has_8_bit_levels:
            return IntensityWindow(0.0, white)
    return _make_nonempty_window(low, high)


def compute_legacy_window(values: ImageArray) -> IntensityWindow:
    """Return the window of release 0.1.0, on which the image hashes in its agents depend."""
    white = get_full_scale(values.dtype)
    if values.dtype == np.uint8 or not values.size:
        return IntensityWindow(0.0, white)
    low = float(values.min())
    high = float(values.max())
    if low >= 0 and high <= white and (high - low >= white / 4 or high == low):
        return IntensityWindow(0.0, white)
    return _make_nonempty_window(low, high)


def _compute_inlier_range(values: ImageArray, sample: ImageArray) -> tuple[float, float]:
    """Return the range of `values` without those that lie further from the bulk than the bulk is wide."""
    low = float(values.min())
    high = float(values.max())
    tail_count = int(np.ceil(sample.size * OUTLIER_FRACTION))
    if sample.size < 64 * tail_count:
        return low, high
    bulk_low, bulk_high = np.sort(sample)[[tail_count, -1 - tail_count]]
    bulk_width = bulk_high - bulk_low
    lower_fence = bulk_low - bulk_width
    upper_fence = bulk_high + bulk_width
    if bulk_width == 0 or (lower_fence <= low and high <= upper_fence):
        return low, high
    inliers = values[(lower_fence <= values) & (values <= upper_fence)]
    return float(inliers.min()), float(inliers.max())


def _make_nonempty_window(low: float, high: float) -> IntensityWindow:
    return IntensityWindow(low, high if high > low else low + max(1.0, abs(low)))
