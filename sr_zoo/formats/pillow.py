"""The single-frame formats: PNG, JPEG, WebP, AVIF, BMP and GIF."""

from __future__ import annotations

__lazy_modules__ = ["imagecodecs"]

import struct
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from sr_zoo.formats.detection import detect_format
from sr_zoo.imaging.raster import Raster, Upscaled, check_size, rotate_upright, swaps_axes
from sr_zoo.typing import ImageArray


class OutputFormat(NamedTuple):
    """What a format can hold, and how Pillow saves it."""

    name: str
    modes: tuple[str, ...]
    max_side: int
    save_options: dict[str, Any]


PNG = OutputFormat("PNG", ("L", "LA", "RGB", "RGBA"), 1_000_000, {})
JPEG = OutputFormat("JPEG", ("L", "RGB", "CMYK"), 65_500, {"quality": 100, "subsampling": 0})
WEBP = OutputFormat("WebP", PNG.modes, 16_383, {"lossless": True, "exact": True, "method": 0, "quality": 0})
BMP = OutputFormat("BMP", ("L", "RGB"), 2**31 - 1, {})
OUTPUT_FORMATS = {".png": PNG, ".jpg": JPEG, ".jpeg": JPEG, ".webp": WEBP, ".bmp": BMP}

PNG_COLOR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP")
PNG_SIGNATURE_SIZE = 8
PNG_BIT_DEPTH_OFFSET = 24
PNG_HEADER_SIZE = 33
"""The size of the signature and the IHDR chunk."""

_SIZE_LIMIT_LOCK = threading.Lock()


def read_size(path: Path) -> tuple[int, int]:
    with _open_image(path) as image:
        width, height = image.size
        return (width, height) if swaps_axes(_get_orientation(image)) else (height, width)


def read_raster(path: Path, scale: int | None) -> Raster:
    with _open_image(path) as image:
        check_size(image.height, image.width, scale=scale)
        orientation = _get_orientation(image)
        if scale and image.format == "AVIF" and imagecodecs.avif_info(path.read_bytes())["bitspersample"] > 8:
            raise ValueError("AVIF with more than 8 bits per sample is not supported; convert it to a 16-bit PNG")
        # Pillow would reduce the samples of a 16-bit color PNG to 8 bits.
        png = path.read_bytes() if image.format == "PNG" else None
        raster = Raster.from_array(imagecodecs.png_decode(png) if png else image)
        icc_profile = image.info.get("icc_profile")
    raster = replace(raster, pixels=rotate_upright(raster.pixels, orientation), icc_profile=icc_profile)
    if png and (color_chunks := _extract_color_chunks(png)):
        return replace(raster, encoders={".png": partial(_write_png, color_chunks=color_chunks)})
    return raster


def read_stored_values(path: Path) -> ImageArray:
    with _open_image(path) as image:
        if image.mode in ("1", "P"):
            indices = np.asarray(image).astype(np.uint8)
            return np.asarray(rotate_upright(indices[None, ..., None], _get_orientation(image))[0])
    values: ImageArray = read_raster(path, None).pixels[0]
    bit_depth = _read_bit_depth(path)
    # The decoder has scaled 2-bit and 4-bit gray values to 8 bits.
    return values // (255 // (2**bit_depth - 1)) if bit_depth < 8 else values


def is_16_bit(path: Path) -> bool:
    """Return whether the file is decoded to 16 bits per sample, from its header."""
    return _read_bit_depth(path) == 16


def find_format_conflict(output_format: OutputFormat, raster: Raster, scale: int) -> str | None:
    """Return why `output_format` cannot hold `raster` at `scale`, or None if it can."""
    name = output_format.name
    frame_count, height, width, band_count = raster.pixels.shape
    dtype = raster.pixels.dtype
    if frame_count > 1:
        return f"{name} cannot hold {frame_count} frames"
    if dtype != np.uint8 and not (output_format is PNG and dtype == np.uint16):
        return f"{name} cannot hold {dtype} samples"
    if _select_mode(output_format, raster) not in output_format.modes:
        return f"{name} cannot hold {_get_mode(raster) or band_count} bands"
    if max(height, width) * scale > output_format.max_side:
        return f"{name} holds at most {output_format.max_side} pixels a side, got {width * scale}×{height * scale}"
    if output_format is BMP and raster.icc_profile:
        return "BMP cannot hold the color profile"
    return None


def write_image(raster: Raster, upscaled: Upscaled, path: Path) -> None:
    output_format = OUTPUT_FORMATS[path.suffix.lower()]
    if output_format is PNG:
        _write_png(upscaled, path, icc_profile=raster.icc_profile)
        return
    mode = _select_mode(output_format, raster)
    pixels = np.ascontiguousarray(upscaled.pixels[0, ..., : Image.getmodebands(mode)])
    height, width = pixels.shape[:2]
    image = Image.frombytes(mode, (width, height), pixels.data)
    image.save(path, output_format.name, icc_profile=raster.icc_profile, **output_format.save_options)


def _open_image(path: Path) -> Image.Image:
    # Pillow's size limit is process-wide and below ours, so it is replaced while the header is parsed.
    with _SIZE_LIMIT_LOCK:
        previous_limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            image = Image.open(path, formats=[detect_format(path) or ""])
        except UnidentifiedImageError:
            raise ValueError(f"its {detect_format(path)} header is corrupt or of an unsupported variant") from None
        finally:
            Image.MAX_IMAGE_PIXELS = previous_limit
    # A phone's JPEG is often an MPO file, whose other frames are previews and depth maps.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        image.close()
        raise ValueError("it is an animation; save its frames as separate files, or as one TIFF")
    return image


def _get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation. As in image viewers, malformed EXIF data means no rotation."""
    try:
        # The PNG plugin's override would decode all pixels, to search for EXIF data after them.
        return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):
        return 1


def _read_bit_depth(path: Path) -> int:
    if detect_format(path) != "PNG":
        return 8
    with path.open("rb") as file:
        return file.read(PNG_HEADER_SIZE)[PNG_BIT_DEPTH_OFFSET]


def _get_mode(raster: Raster) -> str | None:
    """Return Pillow's name for the raster's bands, or None if it has none."""
    band_count = raster.pixels.shape[3]
    if raster.is_cmyk:
        return "CMYK" if band_count == 4 else None
    modes = {(1, (), None): "L", (2, (), 1): "LA", (3, (0, 1, 2), None): "RGB", (4, (0, 1, 2), 3): "RGBA"}
    return modes.get((band_count, raster.rgb_bands, raster.alpha_band))


def _select_mode(output_format: OutputFormat, raster: Raster) -> str:
    """Return the raster's mode, without its alpha band if that is fully opaque and the format has none."""
    mode = _get_mode(raster) or ""
    if mode.endswith("A") and mode not in output_format.modes:
        is_opaque = raster.pixels[..., -1].min() == raster.get_opaque_value()
        return mode.removesuffix("A") if is_opaque else mode
    return mode


def _extract_color_chunks(png: bytes) -> bytes:
    """Return the chunks that define a PNG's color space. A chunk is: length (4), type (4), data, checksum (4)."""
    color_chunks = b""
    start = PNG_SIGNATURE_SIZE
    while (chunk_type := png[start + 4 : start + 8]) not in (b"IDAT", b""):
        end = start + 12 + int.from_bytes(png[start : start + 4])
        if chunk_type in PNG_COLOR_CHUNKS:
            color_chunks += png[start:end]
        start = end
    return color_chunks


def _write_png(upscaled: Upscaled, path: Path, icc_profile: bytes | None = None, color_chunks: bytes = b"") -> None:
    # An upscaled image is smooth, so Paeth prediction leaves little for a search for repeated strings to find.
    png = memoryview(
        imagecodecs.png_encode(upscaled.pixels[0], level=1, strategy="rle", filter="paeth", iccprofile=icc_profile)
    )
    with path.open("wb") as file:
        file.writelines([png[:PNG_HEADER_SIZE], color_chunks, png[PNG_HEADER_SIZE:]])
