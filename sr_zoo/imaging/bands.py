"""Upscale images of any bit depth and any bands with a function that handles only RGB."""

from __future__ import annotations

__lazy_modules__ = ["scipy.ndimage"]

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from sr_zoo.imaging.back_projection import apply_back_projection
from sr_zoo.imaging.intensity import IntensityWindow, compute_window, find_nominal_white
from sr_zoo.imaging.raster import Raster
from sr_zoo.imaging.resize import quantize, upsample
from sr_zoo.typing import BoolArray, ImageArray

type UpscaleRGB = Callable[[ImageArray], ImageArray]
"""Takes shape (height, width, 3) as uint8, or as float32 in [0, 1], and returns the same dtype."""

STRIP_HEIGHT = 64
"""The number of rows that are converted through float64 at a time, to bound the memory use."""


def upscale_array(image: ImageArray, upscale_rgb: UpscaleRGB, scale: int) -> ImageArray:
    """Upscale a gray, gray-alpha, RGB or RGBA image, keeping its dtype and its number of dimensions."""
    upscaled: ImageArray = upscale_raster(Raster.from_array(image), upscale_rgb, scale)[0]
    is_gray = upscaled.shape[2] == 1 and np.ndim(image) == 2
    return upscaled[..., 0] if is_gray else upscaled


def upscale_raster(raster: Raster, upscale_rgb: UpscaleRGB, scale: int, back_project: bool = False) -> ImageArray:
    """Upscale the color bands together, and every other band as a gray image.

    Alpha is upsampled bicubically. Class labels, nodata markers and the colors of fully transparent pixels are
    repeated.

    Args:
        raster: The image.
        upscale_rgb: Runs the model. It is called once for each frame of each group of bands.
        scale: The scale factor of `upscale_rgb`.
        back_project: Whether to correct a result that is less consistent with its input than bicubic's is.

    Returns:
        An array of shape (frames, height * scale, width * scale, bands), with the dtype of `raster.pixels`.
    """
    pixels = raster.pixels
    all_bands = list(range(pixels.shape[3]))
    special_bands = {*raster.rgb_bands, *raster.class_bands, raster.alpha_band}
    groups = [list(raster.rgb_bands)] if raster.rgb_bands else []
    groups += [[band] for band in all_bands if band not in special_bands]
    upscale_group = partial(_upscale_group, upscale_rgb=upscale_rgb, scale=scale, back_project=back_project)

    if len(pixels) == 1 and groups == [all_bands] and raster.nodata_mask is None:
        return upscale_group(np.ascontiguousarray(pixels[0]), compute_window(pixels))[None]

    result = upsample_nearest(pixels, scale)
    nodata_mask = np.zeros(pixels.shape, bool) if raster.nodata_mask is None else raster.nodata_mask
    windows = [compute_window(raster.get_valid_values(group)) for group in groups]
    for frame, is_nodata, output in zip(pixels, nodata_mask, result, strict=True):
        is_transparent = np.zeros(frame.shape[:2], bool)
        is_visible: BoolArray | bool = True  # At the output's resolution.
        if raster.alpha_band is not None and not (alpha := frame[..., raster.alpha_band]).min() == alpha.max() != 0:
            output[..., raster.alpha_band] = upsample(alpha, scale).clip(alpha.min(), alpha.max())
            is_transparent = alpha == 0
            is_visible = output[..., raster.alpha_band] > 0
        for group, window in zip(groups, windows, strict=True):
            is_unknown = is_nodata[..., group] | is_transparent[..., None]
            if is_unknown.all():
                continue
            upscaled = upscale_group(_fill_unknown_pixels(frame[..., group], is_unknown), window)
            for index, band in enumerate(group):
                is_written = is_visible
                if is_nodata[..., band].any():
                    is_written = is_visible & ~upsample_nearest(is_nodata[..., band, None], scale)[..., 0]
                np.copyto(output[..., band], upscaled[..., index], where=is_written)
    return result


def upsample_nearest(pixels: ImageArray, scale: int) -> ImageArray:
    """Repeat each pixel of an array of shape (..., height, width, bands)."""
    return pixels.repeat(scale, axis=-2).repeat(scale, axis=-3)


def _fill_unknown_pixels(image: ImageArray, is_unknown: BoolArray) -> ImageArray:
    """Give each unknown pixel the nearest known value, in place, so that markers do not affect their neighbors."""
    for band in np.flatnonzero(is_unknown.any(axis=(0, 1))):
        if is_unknown[..., band].all():
            image[..., band] = 0
        else:
            rows, columns = distance_transform_edt(is_unknown[..., band], return_distances=False, return_indices=True)
            image[..., band] = image[rows, columns, band]
    return np.ascontiguousarray(image)


def _upscale_group(
    image: ImageArray, window: IntensityWindow, upscale_rgb: UpscaleRGB, scale: int, back_project: bool
) -> ImageArray:
    """Upscale `image` of shape (height, width, 1 or 3), which the model sees through `window`."""

    def run_model(lr: ImageArray) -> ImageArray:
        if lr.shape[2] == 3:
            upscaled = upscale_rgb(lr)
        else:
            upscaled = cv2.cvtColor(upscale_rgb(lr.repeat(3, axis=2)), cv2.COLOR_RGB2GRAY)[..., None]
        if back_project and scale > 1:  # At scale 1, the only consistent result would be the input.
            apply_back_projection(upscaled, lr, scale)
        return upscaled

    if image.dtype == np.uint8:
        return run_model(image)

    window_width = window.high - window.low
    normalized = (image.astype(np.float64) - window.low) / window_width
    clipped = normalized.clip(0, 1)
    upscaled = run_model(clipped.astype(np.float32))
    # The part of an outlier that exceeds the window bypasses the model, so that it keeps its magnitude.
    excess = normalized - clipped
    upscaled_excess = upsample(excess, scale) if excess.any() else None

    # Overshoot must not take values out of the nominal range that the input is in.
    white = find_nominal_white(image.dtype, float(image.max())) if image.min() >= 0 else None
    result = np.empty(upscaled.shape, image.dtype)
    for top in range(0, len(result), STRIP_HEIGHT):
        strip = slice(top, top + STRIP_HEIGHT)
        values = upscaled[strip].astype(np.float64)
        if upscaled_excess is not None:
            values += upscaled_excess[strip]
        values *= window_width
        values += window.low
        if white is not None:
            values.clip(0, white, out=values)
        result[strip] = quantize(values, image.dtype)
    return result
