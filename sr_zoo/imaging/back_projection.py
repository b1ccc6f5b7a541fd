"""Iterative back-projection, for results that are less consistent with their input than bicubic's is.

Networks learn from photographs. On flat colors and pure gradients, their small errors exceed bicubic's.
"""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np

from sr_zoo.imaging.resize import downsample, quantize, upsample
from sr_zoo.typing import ImageArray

MAX_ITERATIONS = 8
ROUND_TRIP_RADIUS = 4
"""The support of two successive cubic kernels on each side, in LR pixels."""
ERROR_TOLERANCE = 1e-14
"""The mean squared error that float32 rounding alone can cause."""


def apply_back_projection(upscaled: ImageArray, lr: ImageArray, scale: int) -> None:
    """Correct each band of `upscaled` in place, until its downsampling is as close to `lr` as bicubic's is.

    Args:
        upscaled: Shape (height * scale, width * scale, bands).
        lr: Shape (height, width, bands), with the same dtype.
        scale: The scale factor.
    """
    for band in range(lr.shape[2]):
        _correct_band(upscaled[..., band], lr[..., band], scale)


def _correct_band(upscaled: ImageArray, lr: ImageArray, scale: int) -> None:
    residual = _compute_residual(upscaled, lr, scale)
    # Without rounding, bicubic's round trip is a small filter at low resolution. Most photographs end here.
    kernel = _compute_round_trip_kernel(scale)
    round_trip = cv2.sepFilter2D(np.ascontiguousarray(lr), cv2.CV_32F, kernel, kernel, borderType=cv2.BORDER_REFLECT)
    if np.square(residual).mean() <= np.square(lr - round_trip).mean():
        return

    bicubic = upsample(lr, scale)
    max_error = np.square(_compute_residual(bicubic, lr, scale)).mean() + ERROR_TOLERANCE
    for _ in range(MAX_ITERATIONS):
        if np.square(residual).mean() <= max_error:
            return
        upscaled[:] = quantize(upscaled + upsample(residual, scale), upscaled.dtype)
        residual = _compute_residual(upscaled, lr, scale)
    if np.square(residual).mean() > max_error:
        upscaled[:] = bicubic


def _compute_residual(upscaled: ImageArray, lr: ImageArray, scale: int) -> ImageArray:
    return np.asarray(lr - downsample(upscaled.astype(np.float32), scale))


@cache
def _compute_round_trip_kernel(scale: int) -> ImageArray:
    """Return the one-dimensional impulse response of `upsample` followed by `downsample`."""
    impulse = np.zeros((2 * ROUND_TRIP_RADIUS + 1, 1))
    impulse[ROUND_TRIP_RADIUS] = 1
    return downsample(upsample(impulse, scale), scale)[:, 0].astype(np.float32)
