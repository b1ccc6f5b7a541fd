"""The protocol shared by all metrics: BT.601 luma, without `border` pixels on each side."""

from __future__ import annotations

import cv2
import numpy as np

from sr_zoo.typing import FloatArray, ImageArray

LUMA_WEIGHTS = np.array([65.481, 128.553, 24.966]) / 255
LUMA_OFFSET = 16


def compute_luma(image: ImageArray) -> FloatArray:
    """Return the unrounded luma, from 16 to 235, with shape (height, width).

    Args:
        image: A grayscale or RGB image. Integers span their type's range, and floats 0 to 1.
    """
    gain = 255 / np.iinfo(image.dtype).max if image.dtype.kind in "iu" else 255
    if image.ndim == 2 or image.shape[2] == 1:
        gray = image.reshape(image.shape[:2])
        return np.asarray(gray * (gain * LUMA_WEIGHTS.sum()) + LUMA_OFFSET, np.float64)
    affine_transform = np.append(gain * LUMA_WEIGHTS, LUMA_OFFSET)[None]  # (1, 4)
    return np.asarray(cv2.transform(image.astype(np.float64), affine_transform))


def compute_luma_pair(
    image: ImageArray, reference: ImageArray, border: int, min_size: int = 1
) -> tuple[FloatArray, FloatArray]:
    """Return the lumas of the two images that `crop_pair` returns."""
    image, reference = crop_pair(image, reference, border, min_size)
    return compute_luma(image), compute_luma(reference)


def crop_pair(
    image: ImageArray, reference: ImageArray, border: int, min_size: int = 1
) -> tuple[ImageArray, ImageArray]:
    """Return views of both images without `border` pixels on each side.

    Raises:
        ValueError: If the sizes differ, an image is neither grayscale nor RGB, `border` is negative, or fewer than
            `min_size` pixels a side remain.
    """
    height, width = image.shape[:2]
    if reference.shape[:2] != (height, width):
        raise ValueError(f"image and reference must have one size, got shapes {image.shape} and {reference.shape}")
    for shape in (image.shape, reference.shape):
        if shape[2:] not in ((), (1,), (3,)):
            raise ValueError(f"metrics need grayscale or RGB images, got shape {shape}")
    if border < 0:
        raise ValueError(f"border must not be negative, got {border}")
    if min(height, width) < min_size + 2 * border:
        raise ValueError(f"this metric needs {min_size + 2 * border} pixels a side, got an image of {width}×{height}")
    interior = np.s_[border : height - border, border : width - border]
    return image[interior], reference[interior]


def is_rgb8(image: ImageArray) -> bool:
    """Return whether `image` is 8-bit RGB, for which the metrics have fast paths."""
    return image.dtype == np.uint8 and image.shape[2:] == (3,)


def compute_luma_difference(image: ImageArray, reference: ImageArray) -> ImageArray:
    """Return `compute_luma(image) - compute_luma(reference)` for 8-bit RGB, as float32.

    The subtraction comes first and is exact, so the rounding error is relative to the difference, not to the luma.
    """
    difference = cv2.subtract(image, reference, dtype=cv2.CV_32F)
    return cv2.transform(difference, LUMA_WEIGHTS[None])


def compute_luma_sum_and_difference(image: ImageArray, reference: ImageArray) -> tuple[ImageArray, ImageArray]:
    """Return the sum and the difference of the lumas of two 8-bit RGB images, as float32."""
    luma_sum = cv2.transform(cv2.add(image, reference, dtype=cv2.CV_32F), LUMA_WEIGHTS[None])
    return luma_sum + 2 * LUMA_OFFSET, compute_luma_difference(image, reference)
