"""The pixel container that all file formats share, and its conversion to 8-bit RGB."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from sr_zoo.imaging.intensity import (
    OVERSHOOT_TOLERANCE,
    IntensityWindow,
    compute_legacy_window,
    compute_window,
    find_nominal_white,
    get_full_scale,
)
from sr_zoo.imaging.resize import quantize
from sr_zoo.typing import BoolArray, ImageArray

MAX_PIXELS = 200_000_000
"""The most pixels, over all frames, that are read or produced. Bands past the fourth count in proportion."""
UINT8 = np.dtype(np.uint8)


class Upscaled(NamedTuple):
    """The result of upscaling a `Raster`."""

    pixels: ImageArray
    """Shape (frames, height * scale, width * scale, bands), with the raster's dtype."""
    scale: int
    settings_digest: str = ""
    """Identifies the models and options. DICOM slices with the same digest stay in one series."""


type Encoder = Callable[[Upscaled, Path], None]
"""Writes an upscaled image to a path."""


@dataclass(frozen=True)
class Raster:
    """An image's stored values, with what is needed to interpret them and to write them back."""

    pixels: ImageArray
    """Shape (frames, height, width, bands)."""
    rgb_bands: tuple[int, ...] = ()
    """The indices of the red, green and blue bands, if there are any. With `is_cmyk`, of their inks."""
    alpha_band: int | None = None
    class_bands: tuple[int, ...] = ()
    """The indices of the bands that hold class labels, which must not be interpolated."""
    is_cmyk: bool = False
    is_inverted: bool = False
    """Whether the lowest value is displayed as white."""
    rescale: tuple[float, float] = (1.0, 0.0)
    """The slope and intercept that convert stored values to the units of an `IntensityWindow`."""
    nodata_mask: BoolArray | None = None
    """True where `pixels` holds a nodata marker. It has the shape of `pixels`."""
    palette: ImageArray | None = None
    """The color of each value of band 0, with shape (values, 3)."""
    icc_profile: bytes | None = None
    encoders: Mapping[str, Encoder] = field(default_factory=dict, repr=False)
    """By file suffix, the encoders that keep the source file's metadata."""
    essential_metadata: str | None = None
    """Names the metadata, such as georeferencing, that only `encoders` keep and that must not be lost."""

    def __post_init__(self) -> None:
        if self.pixels.dtype.kind == "f":
            is_valid = True if self.nodata_mask is None else ~self.nodata_mask
            if not np.isfinite(self.pixels).all(where=is_valid):
                raise ValueError("the image has NaN or infinite pixels")

    @classmethod
    def from_array(cls, image: ImageArray | Image.Image) -> Raster:
        """Wrap a gray, gray-alpha, RGB or RGBA array, or a Pillow image, which is interpreted by its mode.

        Raises:
            ValueError: `image` does not have the shape or the dtype of an image, or is not finite.
        """
        if isinstance(image, Image.Image):
            if image.mode == "CMYK":
                return cls(np.asarray(image)[None], rgb_bands=(0, 1, 2), is_cmyk=True)
            image = _convert_to_direct_color(image)
        array = np.asarray(image)
        if array.ndim not in (2, 3) or np.atleast_3d(array).shape[2] > 4 or not array.size:
            raise ValueError(f"an image must have shape (height, width) or (height, width, 1 to 4), got {array.shape}")
        if array.dtype.kind not in "iuf":
            raise ValueError(f"an image must hold integers or floats, got dtype {array.dtype}")
        pixels = np.atleast_3d(array.astype(array.dtype.newbyteorder("="), copy=False))[None]
        band_count = pixels.shape[3]
        return cls(
            pixels,
            rgb_bands=(0, 1, 2) if band_count > 2 else (),
            alpha_band=band_count - 1 if band_count in (2, 4) else None,
        )

    def get_valid_values(self, bands: list[int], frames: slice = slice(None)) -> ImageArray:
        """Return the values of `bands` in `frames` that are not nodata markers, in an array of any shape."""
        values = self.pixels[frames][..., bands]
        return values if self.nodata_mask is None else values[~self.nodata_mask[frames][..., bands]]

    def get_opaque_value(self) -> float:
        """Return the alpha value of full opacity, which is 255 for an 8-bit alpha band in a wider dtype."""
        dtype = self.pixels.dtype
        if self.alpha_band is None or dtype == np.uint8:
            return get_full_scale(dtype)
        maximum = float(self.pixels[..., self.alpha_band].max())
        return find_nominal_white(dtype, maximum / (1 + OVERSHOOT_TOLERANCE)) or maximum

    def compute_window(self) -> IntensityWindow | None:
        """Return the window that `to_rgb` uses by default, or None if the raster is 8-bit and needs none."""
        if self.pixels.dtype == np.uint8 or self.palette is not None:
            return None
        slope, intercept = self.rescale
        low, high = compute_window(self._get_displayed_values())
        return IntensityWindow(low * slope + intercept, high * slope + intercept)

    def to_rgb(self, window: IntensityWindow | None = None) -> ImageArray:
        """Return the first frame as uint8 RGB of shape (height, width, 3), on white where it is transparent.

        Args:
            window: The window of another image, such as the HR image of a pair. 8-bit rasters ignore it.
        """
        frame = self.pixels[0]
        if self.palette is not None:
            return np.asarray(self.palette[frame[..., 0]])
        bands = list(self.rgb_bands or (0,))
        image = frame if bands == list(range(frame.shape[2])) else frame[..., bands]
        if image.dtype != np.uint8 and (window := window or self.compute_window()):
            slope, intercept = self.rescale
            low, high = ((value - intercept) / slope for value in window)
            if self.nodata_mask is not None:
                image = np.where(self.nodata_mask[0][..., bands], low, image)
            if image.dtype == np.float16:  # Its maximum is 65504, and it has 11 significant bits.
                image = image.astype(np.float32)
            image = quantize((image - low) * (255 / (high - low)), UINT8)
        if self.is_inverted:
            image = 255 - image
        if self.is_cmyk:
            black_ink = frame[..., 3:4] / get_full_scale(frame.dtype)
            image = quantize((255 - image) * (1 - black_ink), UINT8)
        if self.alpha_band is not None and (alpha := frame[..., self.alpha_band, None]).min() < self.get_opaque_value():
            image = quantize(255 - alpha / self.get_opaque_value() * (255 - image), UINT8)
        return np.ascontiguousarray(image) if self.rgb_bands else np.concatenate([image] * 3, axis=2)

    def to_legacy_rgb(self) -> ImageArray | None:
        """Return what `to_rgb` returned in release 0.1.0, or None if it returns the same now."""
        if self.pixels.dtype == np.uint8 and not self.is_inverted:
            return None
        window = compute_legacy_window(self._get_displayed_values())
        legacy_rgb = replace(self, is_inverted=False, rescale=(1.0, 0.0)).to_rgb(window)
        return None if np.array_equal(legacy_rgb, self.to_rgb()) else legacy_rgb

    def _get_displayed_values(self) -> ImageArray:
        return self.get_valid_values(list(self.rgb_bands or (0,)), frames=slice(1))


def convert_to_rgb(image: ImageArray | Image.Image, window: IntensityWindow | None = None) -> ImageArray:
    """Convert an array of any dtype, or a Pillow image, to uint8 RGB. See `Raster.to_rgb`."""
    return Raster.from_array(image).to_rgb(window)


def convert_to_legacy_rgb(image: ImageArray | Image.Image) -> ImageArray | None:
    """Return the RGB image that release 0.1.0 hashed for `image`, or None if `convert_to_rgb` returns the same."""
    return Raster.from_array(image).to_legacy_rgb()


def get_intensity_window(image: ImageArray | Image.Image) -> IntensityWindow | None:
    """Return the window that `convert_to_rgb` uses for `image`, or None if it is 8-bit."""
    return Raster.from_array(image).compute_window()


def rotate_upright(pixels: ImageArray, orientation: int) -> ImageArray:
    """Apply an EXIF or TIFF `orientation` to `pixels` of shape (frames, height, width, bands)."""
    if swaps_axes(orientation):
        pixels = pixels.swapaxes(1, 2)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[:, ::row_step, ::column_step]


def swaps_axes(orientation: int) -> bool:
    """Return whether an EXIF or TIFF `orientation` exchanges height and width."""
    return orientation in (5, 6, 7, 8)


def check_size(height: int, width: int, frame_count: int = 1, band_count: int = 1, scale: int | None = None) -> None:
    """Raise ValueError if an image of this size, upscaled by `scale`, exceeds `MAX_PIXELS`."""
    pixel_count = height * width * frame_count * max(1, band_count / 4) * (scale or 1) ** 2
    if pixel_count > MAX_PIXELS:
        description = f"{width}×{height}"
        if frame_count > 1:
            description += f" in {frame_count} frames"
        if scale:
            description += f" at scale {scale}"
        raise ValueError(f"{description} is {pixel_count / 1e6:.1f} megapixels; the limit is {MAX_PIXELS / 1e6:.0f}")


def _convert_to_direct_color(image: Image.Image) -> Image.Image:
    """Convert palettes, key colors, premultiplied alpha and other color spaces to gray or RGB, with straight alpha."""
    if image.mode.startswith(("I", "F")):
        return image
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return image if image.mode == mode else image.convert(mode)
