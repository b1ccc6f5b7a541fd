"""Fixed spectral features of an LR image, averaged over each region and over its surroundings.

Blur, noise and JPEG change the ratios between frequency bands, so the features are the bands' logarithms.
"""

from __future__ import annotations

__lazy_modules__ = ["scipy"]

from functools import cache
from itertools import product

import cv2
import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sr_env.core.observation import FEATURE_BOUND, SPECTRAL_FEATURE_COUNT
from sr_env.core.regions import RegionMap
from sr_zoo.typing import ImageArray

OPPONENT_COLORS = ((0.3, 0.59, 0.11), (-0.3, -0.59, 0.89), (0.7, -0.59, -0.11))
"""The RGB weights of luma and of the two chroma channels."""
FILTER_SIZE = 5
BAND_COUNT = SPECTRAL_FEATURE_COUNT // 2
SURROUNDINGS_RADIUS = 4
"""The LR pixels by which a region's mask is dilated."""
STRIP_PIXELS = 1 << 16
"""The image is filtered in strips of this size, which bounds the memory of its patches."""
LEVEL_OFFSET = 0.3
"""Added before the logarithm: about the amplitude of 8-bit rounding noise."""

# The mean and the standard deviation of each feature over the regions of BSDS500's training images at ×4, with
# `degradation="stacked"`. The first 28 are the bands' log amplitudes, and the others are the squares of those.
# fmt: off
FEATURE_MEANS = np.array([
    3.11, 2.23, 2.43, 1.98, 1.43, 1.91, 1.55, 1.21, 0.78, 1.41, 1.15, 0.88, 0.67, 0.39,
    1.99, 1.10, 1.25, 0.80, 0.51, 0.87, 0.59, 0.43, 0.29, 0.66, 0.47, 0.34, 0.28, 0.19,
    10.92, 6.69, 7.06, 5.04, 3.50, 4.66, 3.47, 2.55, 1.94, 3.05, 2.41, 1.89, 1.58, 1.43,
    5.01, 2.69, 2.60, 1.95, 1.61, 1.80, 1.66, 1.49, 1.47, 1.51, 1.53, 1.43, 1.43, 1.44,
])
FEATURE_DEVIATIONS = np.array([
    0.90, 0.89, 0.85, 0.84, 0.81, 0.79, 0.81, 0.83, 0.81, 0.80, 0.82, 0.84, 0.86, 0.84,
    0.90, 1.01, 0.89, 1.02, 0.99, 0.91, 1.03, 1.03, 1.03, 0.93, 1.03, 1.04, 1.06, 1.05,
    5.27, 3.67, 3.71, 3.00, 2.33, 2.78, 2.34, 2.03, 1.63, 2.27, 1.96, 1.69, 1.49, 1.29,
    3.14, 2.13, 2.14, 1.87, 1.59, 1.87, 1.74, 1.60, 1.50, 1.82, 1.72, 1.58, 1.56, 1.53,
])
# fmt: on


class SpectralPooling:
    """Computes the features of any LR image that has these `regions`."""

    def __init__(self, regions: RegionMap) -> None:
        height, width = regions.labels.shape
        pixel_indices = np.arange(height * width, dtype=np.int32).reshape(height, width)
        kernel = np.ones((2 * SURROUNDINGS_RADIUS + 1,) * 2, np.uint8)
        members = []
        for region, box in enumerate(regions.boxes):
            slices = box.expand(SURROUNDINGS_RADIUS, height, width).to_slices()
            mask = regions.labels[slices] == region
            dilated_mask = cv2.dilate(mask.view(np.uint8), kernel) > 0
            members += [pixel_indices[slices][mask], pixel_indices[slices][dilated_mask]]

        counts = np.array([len(indices) for indices in members])
        weights = np.repeat(1 / counts, counts).astype(np.float32)
        row_starts = np.concatenate([[0], counts.cumsum()])
        # (2 × regions, pixels): row 2r averages region r, and row 2r + 1 averages its surroundings.
        self._averages = scipy.sparse.csr_array(
            (weights, np.concatenate(members), row_starts), shape=(len(members), height * width)
        )

    def compute_features(self, lr: ImageArray) -> NDArray[np.float32]:
        """Returns the standardised features of each region and then of its surroundings, as (regions, 112)."""
        levels = _compute_band_levels(lr)
        level_means = self._averages @ levels
        # The mean square distinguishes uniform noise from a few strong edges.
        square_means = self._averages @ np.square(levels, out=levels)
        features = (np.hstack([level_means, square_means]) - FEATURE_MEANS) / FEATURE_DEVIATIONS
        clipped: NDArray[np.float32] = features.clip(-FEATURE_BOUND, FEATURE_BOUND).astype(np.float32)
        return clipped.reshape(-1, 2 * SPECTRAL_FEATURE_COUNT)


def _compute_band_levels(lr: ImageArray) -> NDArray[np.float32]:
    """Returns the log amplitude of each frequency band around each pixel, as (pixels, bands)."""
    filters, band_averages = _create_filter_bank()
    height, width = lr.shape[:2]
    margin = FILTER_SIZE // 2
    padded = cv2.copyMakeBorder(lr, margin, margin, margin, margin, cv2.BORDER_REPLICATE).astype(np.float32)
    patches = sliding_window_view(padded, (FILTER_SIZE, FILTER_SIZE, 3))  # (height, width, 1, 5, 5, 3)

    amplitudes = np.empty((height * width, BAND_COUNT), np.float32)
    strip_height = max(STRIP_PIXELS // width, 1)
    for top in range(0, height, strip_height):
        responses = patches[top : top + strip_height].reshape(-1, len(filters)) @ filters
        amplitudes[top * width : (top + strip_height) * width] = np.abs(responses) @ band_averages
    amplitudes += LEVEL_OFFSET
    return np.log(amplitudes, out=amplitudes)


def build_dct_filters() -> NDArray[np.float64]:
    """Returns the orthonormal 2-D DCT basis without its constant filter, as (FILTER_SIZE² − 1, FILTER_SIZE²)."""
    frequencies, positions = np.ogrid[:FILTER_SIZE, :FILTER_SIZE]
    cosines = np.cos(np.pi * frequencies * (positions + 0.5) / FILTER_SIZE)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    return np.kron(cosines, cosines)[1:]


def build_band_matrix() -> NDArray[np.float64]:
    """Returns the matrix that averages each color's filter responses by band, as (3 × filters, BAND_COUNT).

    A band joins the filters that differ only in direction or in which chroma they read.
    """
    filter_bands = [
        (color > 0, max(vertical, horizontal), min(vertical, horizontal))
        for color, vertical, horizontal in product(range(3), range(FILTER_SIZE), range(FILTER_SIZE))
        if vertical or horizontal
    ]
    bands = sorted(set(filter_bands))
    membership = np.array([[filter_band == band for band in bands] for filter_band in filter_bands])
    return np.asarray(membership / membership.sum(0))


@cache
def _create_filter_bank() -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Returns the DCT filters of luma and two chromas on RGB patches as (75, 72), and the band matrix."""
    filters = np.einsum("fp,oc->pcof", build_dct_filters(), OPPONENT_COLORS).reshape(3 * FILTER_SIZE**2, -1)
    return filters.astype(np.float32), build_band_matrix().astype(np.float32)
