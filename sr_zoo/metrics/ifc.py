"""The information fidelity criterion (Sheikh, Bovik and de Veciana, 2005), with its authors' settings."""

from __future__ import annotations

import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sr_zoo.extras import import_extra
from sr_zoo.imaging.resize import modcrop
from sr_zoo.metrics.luma import compute_luma_pair
from sr_zoo.typing import FloatArray, ImageArray

BLOCK_SIZE = 3
WINDOW_SIZES = (17, 9, 5, 3)
"""Side of the window in which distortion is estimated, for each pyramid level from the finest."""
ORIENTATIONS = (0, 3)
"""Indices of the horizontal and vertical bands among the pyramid's six orientations."""
MIN_IMAGE_SIZE = 72
"""The coarsest level needs three blocks a side."""
EPSILON = 1e-10


def compute_ifc(image: ImageArray, reference: ImageArray, border: int = 0) -> float:
    """Return the bits per pixel that the luma of `image` shares with that of `reference`. Higher is better.

    Raises:
        ImportError: If the `ifc` extra, which provides the steerable pyramid's filters, is not installed.
        ValueError: If the sizes differ, or fewer than 72 pixels a side remain inside the border.
    """
    image_luma, reference_luma = compute_luma_pair(image, reference, border, MIN_IMAGE_SIZE)
    subband_pairs = zip(_iterate_subbands(image_luma), _iterate_subbands(reference_luma), strict=True)
    information = sum(
        _compute_mutual_information(distorted, original, window_size)
        for (distorted, window_size), (original, _) in subband_pairs
    )
    return information / reference_luma.size


def _iterate_subbands(luma: FloatArray) -> Iterator[tuple[FloatArray, int]]:
    """Yield the steerable pyramid's subbands, each with its level's window size."""
    filters = import_extra("pyrtools", "ifc").steerable_filters("sp5_filters")
    lowpass = cv2.filter2D(luma, -1, filters["lo0filt"])
    for window_size in WINDOW_SIZES:
        for orientation in ORIENTATIONS:
            kernel = filters["bfilts"][:, orientation].reshape(7, 7).T  # Stored in column-major order.
            yield modcrop(cv2.filter2D(lowpass, -1, kernel), BLOCK_SIZE), window_size
        lowpass = cv2.filter2D(lowpass, -1, filters["lofilt"])[::2, ::2]


def _compute_mutual_information(distorted: FloatArray, original: FloatArray, window_size: int) -> float:
    """Return the bits that one subband of the distorted image carries about the original's."""
    # Source model, a Gaussian scale mixture: each block is one Gaussian vector times the block's own multiplier.
    neighborhoods = sliding_window_view(original, (BLOCK_SIZE, BLOCK_SIZE))
    source_covariance = np.cov(neighborhoods.reshape(-1, BLOCK_SIZE**2), rowvar=False, bias=True)  # (9, 9)
    block_rows = len(original) // BLOCK_SIZE
    blocks = neighborhoods[::BLOCK_SIZE, ::BLOCK_SIZE].reshape(block_rows, -1, BLOCK_SIZE**2)
    squared_multiplier = (blocks @ np.linalg.pinv(source_covariance) * blocks).mean(axis=-1)  # (rows, columns)

    # Distortion model, fitted around each block's center: distorted = gain * original + noise.
    def compute_local_mean(values: FloatArray) -> FloatArray:
        centers = slice(BLOCK_SIZE // 2, None, BLOCK_SIZE)
        return np.asarray(cv2.blur(values, (window_size, window_size))[centers, centers])

    distorted_mean = compute_local_mean(distorted)
    original_mean = compute_local_mean(original)
    distorted_variance = compute_local_mean(distorted**2) - distorted_mean**2
    original_variance = np.maximum(compute_local_mean(original**2) - original_mean**2, 0)
    covariance = compute_local_mean(distorted * original) - distorted_mean * original_mean
    gain = np.maximum(covariance / (original_variance + EPSILON), 0)
    noise_variance = np.maximum(distorted_variance - gain * covariance, EPSILON)

    margin = math.ceil(window_size // 2 / BLOCK_SIZE)  # Blocks whose window leaves the subband.
    signal_to_noise = (gain**2 * squared_multiplier / noise_variance)[margin:-margin, margin:-margin]
    eigenvalues = np.linalg.eigvalsh(source_covariance).clip(0)
    return float(np.log2(1 + signal_to_noise[..., None] * eigenvalues).sum())
