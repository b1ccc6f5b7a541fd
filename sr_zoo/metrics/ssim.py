"""The structural similarity index (Wang et al., 2004), on luma."""

from __future__ import annotations

import cv2
import numpy as np

from sr_zoo.metrics.luma import compute_luma_pair, compute_luma_sum_and_difference, crop_pair, is_rgb8
from sr_zoo.typing import ImageArray

SSIM_RADIUS = 5
WINDOW_SIZE = 2 * SSIM_RADIUS + 1
WINDOW_SIGMA = 1.5
LUMINANCE_CONSTANT = (0.01 * 255) ** 2
CONTRAST_CONSTANT = (0.03 * 255) ** 2
STRIP_HEIGHT = 128
"""Number of rows processed at a time, so that the intermediates fit in the CPU cache."""


def compute_ssim(image: ImageArray, reference: ImageArray, border: int = 0) -> float:
    """Return the mean SSIM over the 11×11 windows that lie entirely inside the border.

    Args:
        image: A grayscale or RGB image. Integers span their type's range, and floats 0 to 1.
        reference: The ground truth, of the same size.
        border: Pixels to ignore on each side. Published results use the scale.

    Raises:
        ValueError: If the sizes differ, or no window fits inside the border.
    """
    image, reference = crop_pair(image, reference, border, min_size=WINDOW_SIZE)
    row_count: int = image.shape[0] - 2 * SSIM_RADIUS
    column_count: int = image.shape[1] - 2 * SSIM_RADIUS
    total = 0.0
    for top in range(0, row_count, STRIP_HEIGHT):
        rows = slice(top, top + STRIP_HEIGHT + 2 * SSIM_RADIUS)
        if is_rgb8(image) and is_rgb8(reference):
            ssim_map = _compute_map(*compute_luma_sum_and_difference(image[rows], reference[rows]))
        else:
            ssim_map = compute_ssim_map(*compute_luma_pair(image[rows], reference[rows], border=0))
        total += cv2.sumElems(ssim_map[SSIM_RADIUS:-SSIM_RADIUS, SSIM_RADIUS:-SSIM_RADIUS])[0]
    return total / (row_count * column_count)


def compute_ssim_map(image_luma: ImageArray, reference_luma: ImageArray) -> ImageArray:
    """Return the index at each pixel of two (height, width) lumas, under an 11×11 Gaussian window with σ = 1.5."""
    return _compute_map(image_luma + reference_luma, image_luma - reference_luma)


def _compute_map(luma_sum: ImageArray, luma_difference: ImageArray) -> ImageArray:
    """Evaluate SSIM from s = x + y and d = x - y.

    The luminance term is (μs² - μd² + 2 C1) / (μs² + μd² + 2 C1), and the contrast and structure term is the same
    with variances and C2. In this form the rounding error of the large σs² cancels, so float32 is accurate enough.
    """
    sum_squared_mean, sum_variance = _compute_moments(luma_sum)
    difference_squared_mean, difference_variance = _compute_moments(luma_difference)
    sum_squared_mean += 2 * LUMINANCE_CONSTANT
    sum_variance += 2 * CONTRAST_CONSTANT
    numerator = (sum_squared_mean - difference_squared_mean) * (sum_variance - difference_variance)
    denominator = (sum_squared_mean + difference_squared_mean) * (sum_variance + difference_variance)
    return np.asarray(numerator / denominator)


def _compute_moments(values: ImageArray) -> tuple[ImageArray, ImageArray]:
    """Return the squared mean and the variance under the Gaussian window."""
    window = (WINDOW_SIZE, WINDOW_SIZE)
    squared_mean = np.square(cv2.GaussianBlur(values, window, WINDOW_SIGMA))
    mean_square = cv2.GaussianBlur(np.square(values), window, WINDOW_SIGMA)
    return squared_mean, mean_square - squared_mean
