"""Peak signal-to-noise ratio and root mean squared error, on luma."""

from __future__ import annotations

import math

import cv2

from sr_zoo.metrics.luma import compute_luma, compute_luma_difference, crop_pair, is_rgb8
from sr_zoo.typing import ImageArray

MIN_MSE = 255**2 / 1e10
"""Lower bound that gives equal images 100 dB, so that means and rewards stay finite."""
STRIP_PIXELS = 1 << 15
"""Number of pixels processed at a time, so that the intermediates fit in the CPU cache."""


def mse_to_psnr(mse: float) -> float:
    """Convert a mean squared error on 8-bit values to decibels."""
    return 10 * math.log10(255**2 / max(mse, MIN_MSE))


def compute_psnr(image: ImageArray, reference: ImageArray, border: int = 0) -> float:
    """Return the luma PSNR in decibels, at most 100.

    Args:
        image: A grayscale or RGB image. Integers span their type's range, and floats 0 to 1.
        reference: The ground truth, of the same size.
        border: Pixels to ignore on each side. Published results use the scale.

    Raises:
        ValueError: If the sizes differ, or no pixel remains inside the border.
    """
    return mse_to_psnr(_compute_mse(image, reference, border))


def compute_rmse(image: ImageArray, reference: ImageArray, border: int = 0) -> float:
    """Return the luma's root mean squared error in 8-bit levels. The arguments are those of `compute_psnr`."""
    return math.sqrt(_compute_mse(image, reference, border))


def _compute_mse(image: ImageArray, reference: ImageArray, border: int) -> float:
    image, reference = crop_pair(image, reference, border)
    height, width = image.shape[:2]
    pixel_count: int = height * width
    strip_height = max(1, STRIP_PIXELS // width)
    squared_error = 0.0
    for top in range(0, height, strip_height):
        rows = slice(top, top + strip_height)
        if is_rgb8(image) and is_rgb8(reference):
            difference = compute_luma_difference(image[rows], reference[rows])
        else:
            difference = compute_luma(image[rows]) - compute_luma(reference[rows])
        squared_error += cv2.norm(difference, cv2.NORM_L2SQR)
    return squared_error / pixel_count
