"""Bicubic resizing with the arithmetic of MATLAB's `imresize`, which published PSNR values assume."""

from __future__ import annotations

__lazy_modules__ = ["scipy"]

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from scipy import sparse

from sr_zoo.typing import FloatArray, ImageArray

STRIP_SIZE = 128
"""Number of rows or columns resized at a time, so that the float64 intermediates fit in the CPU cache."""
KERNEL_RADIUS = 2
"""Support of the Keys cubic on each side, in samples."""


def resize(image: ImageArray, height: int, width: int) -> ImageArray:
    """Resize with an antialiased Keys cubic and a symmetric border, along the height first.

    Args:
        image: Array of shape (rows, columns) or (rows, columns, channels).
        height: Output height in pixels.
        width: Output width in pixels.

    Returns:
        An array of the input's dtype. Integers are rounded and saturated after each of the two passes.
    """
    row_weights = _build_weights(image.shape[0], height)
    column_weights = _build_weights(image.shape[1], width)
    intermediate = _resample_rows(row_weights, image)  # (height, columns, ...)
    result = np.empty((height, width, *image.shape[2:]), image.dtype)
    for top in range(0, height, STRIP_SIZE):
        rows = slice(top, top + STRIP_SIZE)
        transposed = _transpose(intermediate[rows])  # (columns, STRIP_SIZE, ...)
        result[rows] = _transpose(_resample_rows(column_weights, transposed))
    return result


def downsample(image: ImageArray, scale: int) -> ImageArray:
    """Return the standard LR image: `image` cropped to a multiple of `scale`, then resized by 1 / `scale`."""
    image = modcrop(image, scale)
    return resize(image, image.shape[0] // scale, image.shape[1] // scale)


def upsample(image: ImageArray, scale: int) -> ImageArray:
    """Return the bicubic upscaling of `image` by `scale`."""
    return resize(image, image.shape[0] * scale, image.shape[1] * scale)


def upsample_phase(image: ImageArray, scale: int, phase: int) -> ImageArray:
    """Return `upsample(image, scale)[phase::scale, phase::scale]` without computing the other pixels."""
    for _axis in range(2):
        weights = _build_weights(len(image), len(image) * scale)[phase::scale]
        image = _transpose(_resample_rows(weights, image))
    return image


def modcrop(image: ImageArray, scale: int) -> ImageArray:
    """Return a view of `image` cropped at the bottom and right to a multiple of `scale`."""
    height = image.shape[0] // scale * scale
    width = image.shape[1] // scale * scale
    return image[:height, :width]


def apply_orientation(image: ImageArray, orientation: int) -> ImageArray:
    """Apply one of the eight flips and rotations.

    Args:
        image: Array of shape (height, width) or (height, width, channels).
        orientation: Bit mask from 0 to 7, applied in this order: 1 flips horizontally, 2 flips vertically,
            4 transposes.

    Returns:
        The oriented image, with the input's dtype and values.
    """
    if image.dtype != np.uint8:  # OpenCV is faster, but narrows 64-bit integers and rejects Booleans.
        row_step = -1 if orientation & 2 else 1
        column_step = -1 if orientation & 1 else 1
        flipped = image[::row_step, ::column_step]
        return np.ascontiguousarray(flipped.swapaxes(0, 1) if orientation & 4 else flipped)
    if orientation & 1:
        image = cv2.flip(image, 1)
    if orientation & 2:
        image = cv2.flip(image, 0)
    return cv2.transpose(image) if orientation & 4 else image


def quantize(values: ImageArray, dtype: np.dtype[Any]) -> ImageArray:
    """Cast the floats `values`, which may be overwritten, to `dtype`. Integers saturate, and halves round up."""
    if dtype.kind in "iu":
        values += 0.5
        np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max, out=values)
        if dtype.kind == "i":  # The cast truncates towards zero.
            np.floor(values, out=values)
    return values.astype(dtype, copy=False)


def _resample_rows(weights: sparse.csr_array, image: ImageArray) -> ImageArray:
    """Multiply `weights`, of shape (output rows, input rows), with the first axis of `image`."""
    row_count = weights.shape[0]
    matrix = image.reshape(len(image), -1)  # (input rows, width * channels)
    result = np.empty((row_count, matrix.shape[1]), image.dtype)
    strip_width = 3 * STRIP_SIZE
    for left in range(0, matrix.shape[1], strip_width):
        strip = np.s_[:, left : left + strip_width]
        result[strip] = quantize(weights @ matrix[strip].astype(np.float64), image.dtype)
    return result.reshape(row_count, *image.shape[1:])


def _transpose(image: ImageArray) -> ImageArray:
    """Swap the first two axes. OpenCV copies whole pixels, which is many times faster than NumPy's strided copy."""
    height, width = image.shape[:2]
    channel_count = image[0, 0].size
    if channel_count > 4:
        return image.swapaxes(0, 1)
    pixel_bytes = np.ascontiguousarray(image).reshape(height, width, -1).view(np.uint8)
    return cv2.transpose(pixel_bytes).view(image.dtype).reshape(width, height, *image.shape[2:])


def _evaluate_cubic(distance: FloatArray) -> FloatArray:
    """Evaluate the Keys cubic with a = -0.5 at non-negative distances."""
    inner = 1.5 * distance**3 - 2.5 * distance**2 + 1
    outer = -0.5 * distance**3 + 2.5 * distance**2 - 4 * distance + 2
    return np.select([distance <= 1, distance <= 2], [inner, outer])


@lru_cache(maxsize=256)
def _build_weights(input_size: int, output_size: int) -> sparse.csr_array:
    """Return the (output_size, input_size) resampling matrix. Coordinates start at 1, as in MATLAB."""
    ratio = output_size / input_size
    bandwidth = min(ratio, 1)  # Antialiasing widens the kernel by 1 / bandwidth.
    centers = np.arange(1, output_size + 1)[:, None] / ratio + 0.5 * (1 - 1 / ratio)  # (output_size, 1)
    tap_count = int(np.ceil(2 * KERNEL_RADIUS / bandwidth)) + 2
    taps = np.floor(centers - KERNEL_RADIUS / bandwidth) + np.arange(tap_count)  # (output_size, tap_count)
    weights = bandwidth * _evaluate_cubic(np.abs((centers - taps) * bandwidth))
    weights /= weights.sum(axis=1, keepdims=True)

    symmetric_period = np.concatenate([np.arange(input_size), np.arange(input_size)[::-1]])
    input_indices = symmetric_period[(taps.astype(int) - 1) % len(symmetric_period)]
    nonzero = weights != 0
    row_offsets = np.concatenate([[0], nonzero.sum(axis=1).cumsum()])
    return sparse.csr_array((weights[nonzero], input_indices[nonzero], row_offsets), shape=(output_size, input_size))
